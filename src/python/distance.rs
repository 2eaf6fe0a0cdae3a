//! Bindings of the distance and its matrices.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::{Collection, Execution};
use crate::error::require;
use crate::{
    Estimate, KernelKind, Layout, Mmd, Observations, Scaling, Summand, Telescope, Wanted, Weights,
    total,
};

/// A distance, as Python's `Plan` describes it.
#[derive(FromPyObject)]
pub struct Plan<'py> {
    hypothesis: Bound<'py, PyAny>,
    weights: Option<Vec<f64>>,
    depth: Option<usize>,
    lags: Option<Vec<usize>>,
    heldout: bool,
    symbolic: bool,
}

impl Plan<'_> {
    fn telescope<H>(&self, hypothesis: H) -> Telescope<H> {
        Telescope {
            hypothesis,
            weights: self.weights.clone().map_or(Weights::Uniform, Weights::Given),
            depth: self.depth,
            symbolic: self.symbolic,
            lags: self.lags.clone(),
            estimate: if self.heldout { Estimate::HeldOut } else { Estimate::PlugIn },
        }
    }
}

/// The register of classes: evaluates `$job` with `$telescope` bound to the plan's distance.
macro_rules! with_telescope {
    ($plan:expr, $telescope:ident => $job:expr) => {{
        let class = &$plan.hypothesis;
        macro_rules! using {
            ($hypothesis:expr) => {{
                let $telescope = $plan.telescope($hypothesis);
                $job
            }};
        }
        match class.getattr("_core_name")?.extract::<&str>()? {
            "halfspace" => using!(crate::Halfspace {
                exact_dimension: class.getattr("exact_dim")?.extract()?,
                tolerance: class.getattr("tolerance")?.extract()?,
                budget: class.getattr("budget")?.extract()?,
            }),
            "linear_svm" => using!(crate::LinearSvm { c: class.getattr("C")?.extract()? }),
            "perceptron" => using!(crate::Perceptron),
            "kernel_svm" => using!(crate::KernelSvm {
                kind: kernel_kind(class)?,
                c: class.getattr("C")?.extract()?,
                gamma: class.getattr("gamma")?.extract().ok(),
                approximate: class.getattr("approximate")?.extract()?,
            }),
            "mmd" => using!(crate::Mmd {
                kind: kernel_kind(class)?,
                bandwidth: class.getattr("bandwidth")?.extract()?,
                approximate: class.getattr("approximate")?.extract()?,
            }),
            "distributional" => using!(crate::Distributional {
                levels: class.getattr("_levels")?.extract()?,
                scale: class.getattr("scale")?.extract()?,
            }),
            other => Err(PyTypeError::new_err(format!("unknown hypothesis {other}"))),
        }
    }};
}

fn kernel_kind(class: &Bound<PyAny>) -> PyResult<KernelKind> {
    Ok(match class.getattr("kernel")?.extract::<&str>()? {
        "rbf" => KernelKind::Rbf,
        "laplacian" => KernelKind::Laplacian,
        _ => KernelKind::Polynomial {
            degree: class.getattr("degree")?.extract()?,
            constant: class.getattr("coef0")?.extract()?,
        },
    })
}

/// The default bandwidth of an `MMD` for a whole collection.
#[pyfunction]
pub fn bandwidth(collection: Collection, class: Bound<PyAny>) -> PyResult<f64> {
    let series = collection.packed()?.observations()?;
    require(!series.is_empty(), "the collection is empty")?;
    let scalings: Vec<Vec<_>> = series
        .iter()
        .map(|member| member.series().each_channel().map(Scaling::robust).collect())
        .collect();
    Ok(Mmd::bandwidth_for(kernel_kind(&class)?, &scalings.iter().collect::<Vec<_>>()))
}

/// The lags that cover the time scales of a series of so many steps.
#[pyfunction]
pub fn lag_ladder(steps: usize, depth: usize) -> Vec<usize> {
    crate::telescope::arrangement::lag_ladder(steps, depth)
}

/// The parts of a pair that are fitted on, and the length, lag and weight of each summand.
type Arranged<'py> = (Vec<[Bound<'py, PyArray2<f64>>; 2]>, Vec<(usize, usize, f64)>);

/// Lays a pair out for a class that is written in Python.
#[pyfunction]
pub fn arrange<'py>(
    py: Python<'py>,
    x: PyReadonlyArray2<f64>,
    y: PyReadonlyArray2<f64>,
    plan: Plan,
) -> PyResult<Arranged<'py>> {
    let [x, y] = [&x, &y].map(|array| array.as_array());
    let [x, y] = [&x, &y].map(|view| view.as_standard_layout());
    let [x, y] =
        [&x, &y].map(|rows| Observations::new(rows.as_slice().unwrap_or(&[]), rows.nrows()));
    let (x, y, telescope) = (x?, y?, plan.telescope(()));
    let arrangement = py.detach(|| telescope.arrange([x.series(), y.series()]))?;
    let parts = arrangement.parts.into_iter().map(|pair| pair.map(|part| part.into_pyarray(py)));
    let summands = arrangement.summands.iter();
    Ok((
        parts.collect(),
        summands.map(|&(shape, weight)| (shape.length, shape.lag, weight)).collect(),
    ))
}

/// One summand, as a dictionary.
#[derive(IntoPyObject)]
pub struct Row {
    length: usize,
    lag: usize,
    weight: f64,
    value: f64,
    exact: bool,
    upper: f64,
    witnessed: bool,
    limit: Option<usize>,
    converged: bool,
    approximate: bool,
    objective: f64,
    witness: Option<(Vec<f64>, f64)>,
}

impl From<Summand> for Row {
    fn from(Summand { shape, weight, term, witness }: Summand) -> Self {
        Self {
            length: shape.length,
            lag: shape.lag,
            weight,
            value: term.value,
            exact: term.exact,
            upper: term.upper.unwrap_or(if term.exact { term.value } else { f64::NAN }),
            witnessed: witness.is_some() && !term.witness_falls_short,
            limit: term.limit,
            approximate: term.approximate,
            objective: term.objective.unwrap_or(f64::NAN),
            converged: !term.unfinished,
            witness: witness.map(|witness| (witness.normal, witness.offset)),
        }
    }
}

/// The distance between two series, and its summands.
#[pyfunction]
pub fn explain(
    py: Python,
    x: Collection,
    y: Collection,
    plan: Plan,
    execution: Execution,
) -> PyResult<(f64, Vec<Row>)> {
    let (x, y) = (x.packed()?, y.packed()?);
    let summands = with_telescope!(plan, telescope => execution.run(py, |runner| {
        let (x, y) = (x.observations()?, y.observations()?);
        require(x.len() == 1 && y.len() == 1, "explain takes two series")?;
        telescope.explain([x[0].series(), y[0].series()], runner)
    }))?;
    Ok((total(&summands), summands.into_iter().map(Row::from).collect()))
}

/// How many of each row's distances are wanted, their ceilings and their discounts: see [`Wanted`].
type Small<'py> = (usize, PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>);

/// Fills `out` with the distances within `x`, or between `x` and `y`; and of those perhaps only the
/// `small` ones. Returns how many of them have an unfinished term.
#[pyfunction]
#[pyo3(signature = (x, y, plan, out, execution, small = None))]
pub fn matrix(
    py: Python,
    x: Collection,
    y: Option<Collection>,
    plan: Plan,
    mut out: PyReadwriteArray1<f64>,
    execution: Execution,
    small: Option<Small>,
) -> PyResult<usize> {
    let (x, y) = (x.packed()?, y.as_ref().map(Collection::packed).transpose()?);
    let out = out.as_slice_mut()?;
    let wanted = match &small {
        Some((nearest, ceilings, discounts)) => Some(Wanted {
            nearest: *nearest,
            ceilings: ceilings.as_slice()?,
            discounts: discounts.as_slice()?,
        }),
        None => None,
    };
    with_telescope!(plan, telescope => execution.run(py, |runner| {
        let (mut all, mut layout) = (x.observations()?, Layout::Within);
        if let Some(y) = y {
            layout = Layout::Between { rows: all.len() };
            all.extend(y.observations()?);
        }
        let series: Vec<_> = all.iter().map(Observations::series).collect();
        match (layout, wanted) {
            (Layout::Between { rows }, Some(wanted)) => {
                telescope.small_distances(&series, rows, wanted, out, runner)
            }
            _ => telescope.matrix(&series, layout, out, runner),
        }
    }))
}
