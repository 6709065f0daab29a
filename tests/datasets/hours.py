import numpy as np


def hours_of(cohort, variable, stay=0):
    """The hours of one stay that have this variable, with its values."""
    rows = slice(cohort.offsets[stay], cohort.offsets[stay + 1])
    pairs = zip(cohort.hours[rows].tolist(), cohort.columns([variable])[rows, 0].tolist(), strict=True)
    return {hour: round(value, 2) for hour, value in pairs if not np.isnan(value)}


def labels_of(cohort):
    return cohort.stays.select("stay_id", "label", "onset_hour").rows()
