"""Alarms on a stream."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import laws
import numpy as np
import pandas as pd
import pytest

import teledist as td


def summarize_alarms(alarms):
    return [(alarm.step, alarm.start, alarm.score, repr(alarm.findings)) for alarm in alarms]


def draw_faulty_stream(rng, channels=1):
    """A baseline, and a stream with gaps, a change of dynamics, a pulse and a spike."""

    def draw_channels(steps, phi):
        return np.array([laws.ar(phi)(steps, rng) for _ in range(channels)])

    stream = np.hstack(
        [draw_channels(2000, 0.3), draw_channels(1000, 0.9), draw_channels(13_000, 0.3)]
    )
    stream[1:, 2000:3000] = draw_channels(1000, 0.3)[1:]
    stream[0, 9000:9100] += 12
    stream[-1, 14_000] = -30
    stream[:, 500:503] = stream[:, 2100:2103] = stream[0, 7000:7200] = np.nan
    return draw_channels(20_000, 0.3), stream


@pytest.mark.parametrize("channels", [1, 3])
def test_alarms_do_not_depend_on_chunks_or_on_saving(channels, rng, tmp_path):
    baseline, stream = draw_faulty_stream(rng, channels)
    unchunked = td.Monitor(baseline)
    expected = unchunked.update(stream)
    assert [x.start for x in expected] == pytest.approx([2000, 7000, 9000, 14_000], abs=130)
    assert [x.step for x in expected[2:]] == [9000, 14_000]
    for sizes in ([1], [0, 1, 2, 63, 64, 700], rng.integers(1, 3000, 9)):
        monitor, alarms, start = td.Monitor(baseline), [], 0
        for size in itertools.cycle(sizes):
            if start >= stream.shape[1]:
                break
            alarms += monitor.update(stream[:, start] if size == 1 else stream[:, start:][:, :size])
            if start <= 2500 < start + size or start <= 9050 < start + size:
                monitor.save(tmp_path / "monitor")
                active, monitor = monitor.active_alarms, td.load(tmp_path / "monitor")
                assert summarize_alarms(monitor.active_alarms) == summarize_alarms(active)
            start += size
        assert summarize_alarms(alarms) == summarize_alarms(expected)
        assert (monitor.steps, monitor.score) == (unchunked.steps, unchunked.score)


NULL_PROCESSES = {
    **laws.SLOW_NULLS,
    "AR(0.9)": laws.ar(0.9),
    "GARCH": laws.garch,
    "season": laws.seasonal(24),
}


def test_delays_are_short(rng):
    monitor, delays = td.Monitor(laws.ar(0.3)(20_000, rng)), []
    for _ in range(15):
        monitor.reset()
        monitor.update(laws.ar(0.3)(1000, rng))
        changed = monitor.steps
        delays.append(monitor.update(laws.ar(0.6)(3000, rng))[0].step - changed)
    assert np.median(delays) < 500


def test_longer_average_run_length_delays_alarm(rng):
    baseline, stream = laws.ar(0.3)(20_000, rng), laws.ar(0.5)(20_000, rng)
    steps = [td.Monitor(baseline, false_alarm_every=x).update(stream)[0].step for x in (1e3, 1e7)]
    assert steps[0] < steps[1]


def test_findings_have_names_and_units(rng):
    names, wave = ["flow", "heat", "hum"], np.sin(2 * np.pi * 12 * np.arange(3000) / 100)
    monitor = td.Monitor(pd.DataFrame(rng.normal(size=(9000, 3)), columns=names), sfreq=100)
    stream = pd.DataFrame(rng.normal(size=(3000, 3)), columns=names)
    found = monitor.update(stream.assign(hum=stream.hum + wave))[0].findings
    assert any(x.channel == "hum" and x.low <= 12 <= x.high and x.effect > 0 for x in found)
    monitor.reset()
    first = monitor.update(stream.assign(hum=stream.heat.shift(5)))[0].findings[0]
    assert (first.channel, first.other_channel, first.lag) == ("heat", "hum", 5)
    monitor.reset()
    (alarm,) = monitor.update(pd.Series([0, -40.0, 0], names))
    assert (alarm.step, alarm.findings[0].channel, alarm.findings[0].effect) == (6000, "heat", -1)
    assert (alarm.time, alarm.findings[0].value) == (60, -40)


def test_pieces_and_symbols_are_monitored(rng):
    monitor = td.Monitor(td.Pieces(list(rng.normal(size=(40, 2, 300)))))
    assert monitor.update(rng.normal(size=(2, 5000))) == []
    assert monitor.update(1.5 * rng.normal(size=(2, 1000)))
    monitor = td.Monitor("".join(rng.choice(list("ACGT"), 10_000)))
    assert not [x for symbol in rng.choice(list("ACGT"), 500) for x in monitor.update(symbol)]
    assert monitor.update([None]) == [] and monitor.update("AACCGGTT" * 100)


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (np.r_[np.zeros(599), np.inf].reshape(2, -1), "infinity, at its step 299"),
        ([0.0, np.inf], "infinity"),
        (np.zeros((3, 100)), "channel"),
        (np.zeros(100), "channel"),
        (0.5, "channel"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.ones((2, 9), complex), "complex"),
    ],
)
def test_invalid_chunk_leaves_state_unchanged(chunk, message, rng):
    monitor = td.Monitor(rng.normal(size=(2, 3000)))
    monitor.update(rng.normal(size=(2, 100)))
    state = pickle.dumps(monitor)
    with pytest.raises((TypeError, ValueError), match=message):
        monitor.update(chunk)
    assert pickle.dumps(monitor) == state


def test_memory_use_is_constant(rng):
    monitor, sizes = td.Monitor(rng.normal(size=5000)), []
    for _ in range(3):
        monitor.update(rng.normal(size=50_000))
        sizes.append(len(pickle.dumps(monitor)))
    assert max(sizes) < 1.01 * min(sizes)


def list_causes(alarms):
    return [(alarm.findings[0].channel, alarm.findings[0].measure) for alarm in alarms]


def make_load(step_count, rng, day=96):
    """A daily and a weekly season, on a trend."""
    time = np.arange(step_count)
    season = (60 - 40 * np.cos(2 * np.pi * time / day)) * np.where(time // day % 7 >= 5, 0.6, 1)
    return season + time / 1000 + rng.normal(size=step_count)


def test_false_alarms_are_rare(rng):
    """The target gives about 7 alarms, and three times its rate about 21."""
    processes, count = [*NULL_PROCESSES.values(), laws.pink], 0
    for process in processes:
        series = process(20_000 + 700_000 // len(processes), rng)
        count += len(td.Monitor(series[..., :20_000]).update(series[..., 20_000:]))
    assert count <= 12


@pytest.mark.parametrize("name", laws.DIFFERENCES)
def test_each_difference_is_found(name, rng):
    before, after = laws.DIFFERENCES[name][:2]
    monitor = td.Monitor(before(20_000, rng))
    alarms = monitor.update(after(5000, rng))
    # Each spike is a fault of its own, and a much slower tone passes for a few shifts.
    assert len(alarms) in (range(1, 10) if "spikes" in name or "200" in name else [1])


@pytest.mark.parametrize(
    ("fault", "measure", "deadline"),
    [
        (lambda x, rng: x + 50 * (np.arange(len(x)) == 0), "extreme", 0),
        (lambda x, rng: x + 4, "mean", 40),
        (lambda x, rng: x + 2 * rng.normal(size=len(x)), "sd", 100),
        (lambda x, rng: np.where(rng.random(len(x)) < 0.3, np.nan, x), "missing_share", 150),
        (lambda x, rng: np.full(len(x), np.nan), "missing_share", 20),
    ],
)
def test_fault_under_seasons_raises_one_alarm(fault, measure, deadline, rng):
    x = np.array([make_load(96 * 40, rng) for _ in range(2)])
    x[1, 3000:] = fault(x[1, 3000:], rng)
    alarms = td.Monitor(x[:, : 96 * 28]).update(x[:, 96 * 28 :])
    assert list_causes(alarms) == [(1, measure)]
    assert 0 <= alarms[0].step - (3000 - 96 * 28) <= deadline and alarms[0].score >= 1
    if measure == "mean":
        row = alarms[0].findings[0]
        assert row.value - row.reference_value == pytest.approx(4, abs=2)


def test_stuck_sensor_is_one_alarm_until_it_moves(rng):
    monitor = td.Monitor(rng.normal(size=3000))
    (alarm,) = monitor.update(np.full(2000, 0.7))
    assert (alarm.start, alarm.findings[0].measure, alarm.findings[0].value) == (0, "sd", 0)
    assert monitor.active_alarms == [alarm]
    assert monitor.update(rng.normal(size=3000)) == monitor.active_alarms == []


def test_active_alarm_hides_no_other_channel_and_no_clear_change(rng):
    monitor, stream = td.Monitor(rng.normal(size=(3, 20_000))), rng.normal(size=(3, 6000))
    stream[0] += 0.5
    stream[2, 3000:] += 1000
    stream[0, 5000:] += 3
    alarms = monitor.update(stream)
    assert list_causes(alarms) == [(0, "mean"), (2, "extreme"), (0, "mean")]
    assert monitor.active_alarms == alarms
    monitor.reset()
    assert not monitor.alarmed and monitor.score == 0
    monitor.reset(rng.normal(2, size=5000))
    assert monitor.update(rng.normal(2, size=5000)) == [] and monitor.steps == 11_000


def test_spike_is_judged_by_its_size_on_skewed_and_drifting_channels(rng):
    x = np.array([rng.lognormal(size=6000), rng.normal(size=6000).cumsum()])
    x[:, 5500] += 10 * x[0].max(), 25
    alarms = td.Monitor(x[:, :5000]).update(x[:, 5000:])
    assert [x.step for x in alarms] == [500, 500]


@pytest.mark.parametrize("event_count", [0, 1, 4])
def test_rare_events_raise_no_alarm_until_they_are_common(event_count, rng):
    baseline = np.zeros(1000)
    baseline[rng.choice(1000, event_count)] = 1
    monitor = td.Monitor(baseline)
    assert monitor.update(np.arange(5000) % 613 == 100) == []
    assert monitor.update(rng.random(500) < 0.5)


def test_limits_of_a_short_baseline_narrow(rng):
    def count_detections(healthy_count):
        monitors = [td.Monitor(rng.normal(size=100)) for _ in range(10)]
        assert sum(len(x.update(rng.normal(size=healthy_count))) for x in monitors) <= 1
        return sum(bool(x.update(rng.normal(0.7, size=200))) for x in monitors)

    assert count_detections(0) <= 2 and count_detections(5000) >= 8
    with pytest.raises(ValueError, match=r"has 20 step.*at least 48"):
        td.Monitor(rng.normal(size=20))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_seasons_follow_the_clock(zone, rng):
    index = pd.date_range("2025-01-06", periods=96 * 35, freq="15min", tz=zone)
    frame = pd.DataFrame({"load": make_load(len(index), rng)}, index)
    baseline = frame[: 96 * 28].drop(index[500:505])
    monitor = td.Monitor(baseline, period=timedelta(weeks=1))
    with pytest.raises(ValueError, match="not after the last time"):
        monitor.update(baseline[-5:])
    # The stream starts half a day late, and then skips two steps.
    assert monitor.update(frame[2740:2800]) == monitor.update(frame[2802:2900]) == []
    assert monitor.update(frame.iloc[2900]) == []
    for replayed in frame[2895:2910], frame.iloc[2900], {"time": index[2900], "load": 50.0}:
        with pytest.raises(ValueError, match="not after the last time"):
            monitor.update(replayed)
    (alarm,) = monitor.update(frame[2950:3300])
    assert (alarm.step, alarm.time, list_causes([alarm])) == (
        159,
        index[2950],
        [("load", "missing_share")],
    )


@pytest.mark.parametrize("name", ["season", "8-12 Hz at 500 Hz"])
def test_stream_need_not_continue_the_baseline(name, rng):
    process = NULL_PROCESSES[name]
    monitors = [td.Monitor(process(10_000, rng)) for _ in range(8)]
    steps = [alarm.step for monitor in monitors for alarm in monitor.update(process(2000, rng))]
    # The join, or a phase between two steps, may raise an alarm. Without alignment most streams do.
    assert len(steps) <= 3


def test_concurrent_updates_lose_no_step(rng):
    monitor, chunks = td.Monitor(rng.normal(size=2000)), rng.normal(size=(8, 270_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(monitor.update, [*chunks, *chunks[0, :1000].tolist()]))
    assert monitor.steps == chunks.size + 1000


def test_units_do_not_matter(rng):
    baseline, stream = draw_faulty_stream(rng)
    steps = [
        [x.step for x in td.Monitor(k * baseline).update(k * stream)]
        for k in (1, 2.0**-500, 2.0**500)
    ]
    assert steps[0] == steps[1] == steps[2]
