"""What Doppler readings are called, and which of them cannot be true."""

from eyescribe_data.errors import InputError
from eyescribe_data.record import ARTERIES, INDICES, Flow

# Regular expressions, for lower-cased text.
ARTERY_NAMES = {
    "oa": "oa|眼动脉|ophthalmic.?artery",
    "cra": "cra|视网膜中央动脉|central.?retinal.?artery",
    "pca": "s?pca|睫状?后短?动脉|(?:short.?)?posterior.?ciliary.?artery",
}
INDEX_NAMES = {
    "psv": "psv|svp|vmax|vs|收缩期峰值(?:血流)?(?:流速|速度)",
    "edv": "edv|vmin|vd|舒张末期(?:血流)?(?:流速|速度)",
    "ri": "ri|阻力指数",
}
MAX_VELOCITY = 300  # cm/s; the ophthalmic artery's usual peak is about 35
RI_TOLERANCE = 0.02


def check_flow(flow: Flow, ri_tolerance: float = RI_TOLERANCE) -> None:
    for artery, fault in flow_faults(flow, ri_tolerance).items():
        raise InputError(f"{artery}_{fault}. Correct it, or leave it empty.")


def flow_faults(flow: Flow, ri_tolerance: float = RI_TOLERANCE) -> dict[str, str]:
    """By artery. A negative EDV is allowed: flow can reverse in diastole, and RI then exceeds 1."""
    faults = {}
    for artery in ARTERIES:
        psv, edv, ri = (flow.get(f"{artery}_{index}") for index in INDICES)
        if fault := _fault(psv, edv, ri, ri_tolerance):
            faults[artery] = fault
    return faults


def _fault(psv: float | None, edv: float | None, ri: float | None, tolerance: float) -> str | None:
    if psv is not None and not 0 <= psv <= MAX_VELOCITY:
        return f"psv is {psv:g}, but a peak velocity lies between 0 and {MAX_VELOCITY} cm/s"
    peak = MAX_VELOCITY if psv is None else psv
    if edv is not None and abs(edv) > peak:
        return f"edv is {edv:g}, which is faster than a peak of {peak:g} cm/s"
    if ri is not None and not 0 <= ri <= 2:
        return f"ri is {ri:g}, but a resistance index lies between 0 and 2"
    if psv and edv is not None and ri is not None:
        expected = (psv - edv) / psv
        # The scanner computed RI before the velocities were rounded.
        step = 1 if psv == int(psv) and edv == int(edv) else 0.1
        if abs(ri - expected) > tolerance + step / psv:
            return f"ri is {ri:g}, but (PSV - EDV) / PSV is {expected:.2f}"
    return None
