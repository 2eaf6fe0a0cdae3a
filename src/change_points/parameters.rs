//! The parameters of the detector.

/// What the caller asks for.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Request {
    /// The probability of any change in a series that has none.
    pub alpha: f64,
    /// The number of changes, if it is known.
    pub change_count: Option<usize>,
    /// Otherwise, the minimum number of changes.
    pub min_change_count: usize,
    /// The minimum number of steps between changes.
    pub min_size: Option<usize>,
    /// The seasonal periods in steps, or None to search for them.
    pub periods: Option<Vec<f64>>,
    /// Whether the channels are the indicators of symbols, which only the scan reads.
    pub is_symbolic: bool,
}

/// The factors of a change's likelihood ratio statistics, by what changes.
#[derive(Clone, Copy, Debug)]
pub struct Weights {
    /// The line, by at least two standard deviations where the segments meet.
    pub jump: f64,
    /// The line, otherwise.
    pub line: f64,
    /// The variance.
    pub variance: f64,
    /// The autocorrelation.
    pub autocorrelation: f64,
}

/// The request, and the tuning constants. docs/change-points.md says how those were chosen.
#[derive(Clone, Debug)]
pub struct Parameters {
    /// What the caller asks for.
    pub request: Request,
    /// The minimum number of observations of a segment. A shorter excursion is a run of outliers.
    pub min_segment_length: usize,
    /// The distance of an outlier from the running median, in local standard deviations.
    pub outlier_threshold: f64,
    /// A stuck run is this many times as long as every ordinary run of equal values.
    pub stuck_length_ratio: usize,
    /// Added to the Bonferroni threshold of a change's likelihood ratio statistic.
    pub change_penalty: f64,
    /// Added to the BIC penalty of a parameter that a segment does not share with the others.
    pub parameter_penalty: f64,
    /// The exponent of the overdispersion that divides the statistic of a single change, and its
    /// increase with the logarithm of the number of changes.
    pub dispersion_exponents: [f64; 2],
    /// The weights under which each change must be significant. Second moments get less, since
    /// they depend more on the errors' distribution.
    pub weights: Weights,
    /// Those under which most changes of a channel must be.
    pub plain_weights: Weights,
    /// Those that apply otherwise.
    pub strict_weights: Weights,
    /// A channel is narrow-band if its power lies in fewer Fourier frequencies than this.
    pub max_narrow_band_frequencies: f64,
    /// The most blocks of a scan, and the most changes that it tests.
    pub max_block_count: usize,
    /// See `max_block_count`.
    pub max_scan_changes: usize,
    /// The minimum segment length of a scan, as a fraction of its steps.
    pub min_segment_fraction: f64,
    /// A long series is also scanned in slices that are this many times shorter, and again.
    pub slice_factor: usize,
    /// The minimum number of steps of a slice.
    pub min_slice_length: usize,
}

impl Parameters {
    /// The default constants.
    pub fn new(request: Request) -> Self {
        let weights = Weights { jump: 1.25, line: 1.25, variance: 0.4, autocorrelation: 0.6 };
        Self {
            request,
            min_segment_length: 5,
            outlier_threshold: 6.0,
            stuck_length_ratio: 3,
            change_penalty: 10.0,
            parameter_penalty: 10.0,
            dispersion_exponents: [2.0, 0.5],
            weights,
            plain_weights: Weights { jump: 1.0, line: 0.4, ..weights },
            strict_weights: Weights { jump: 0.5, line: 0.15, ..weights },
            max_narrow_band_frequencies: 20.0,
            max_block_count: 256,
            max_scan_changes: 15,
            min_segment_fraction: 1.0 / 32.0,
            slice_factor: 8,
            min_slice_length: 10_000,
        }
    }

    /// The negative log p-value that a change must reach.
    pub fn get_log_threshold(&self) -> f64 {
        -self.request.alpha.ln()
    }
}
