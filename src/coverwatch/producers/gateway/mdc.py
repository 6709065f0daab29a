"""The IEEE 11073-10101 (MDC) terms that bedside monitors use for the catalogue's variables."""

from __future__ import annotations

_TERMS = {
    # Best source first: the ECG before a pulse, an arterial line before a cuff, the core before the ear.
    "heart_rate": {
        "147842": "ECG_HEART_RATE",
        "149522": "BLD_PULS_RATE_INV",
        "149530": "PULS_OXIM_PULS_RATE",
        "149514": "PULS_RATE",
        "149546": "PULS_RATE_NON_INV",
    },
    "spo2": {"150456": "PULS_OXIM_SAT_O2"},
    "systolic_bp": {
        "150033": "PRESS_BLD_ART_SYS",
        "150037": "PRESS_BLD_ART_ABP_SYS",
        "150021": "PRESS_BLD_NONINV_SYS",
    },
    "diastolic_bp": {
        "150034": "PRESS_BLD_ART_DIA",
        "150038": "PRESS_BLD_ART_ABP_DIA",
        "150022": "PRESS_BLD_NONINV_DIA",
    },
    "mean_bp": {
        "150035": "PRESS_BLD_ART_MEAN",
        "150039": "PRESS_BLD_ART_ABP_MEAN",
        "150023": "PRESS_BLD_NONINV_MEAN",
    },
    "temperature": {
        "150368": "TEMP_CORE",
        "188436": "TEMP_BLD",
        "150372": "TEMP_ESOPH",
        "150348": "TEMP_FOLEY",
        "188420": "TEMP_RECT",
        "150380": "TEMP_NASOPH",
        "150364": "TEMP_BODY",
        "188424": "TEMP_ORAL",
        "150392": "TEMP_TYMP",
        "188428": "TEMP_EAR",
        "150344": "TEMP",
    },
    "respiratory_rate": {
        "151594": "CO2_RESP_RATE",
        "151570": "AWAY_RESP_RATE",
        "151578": "TTHOR_RESP_RATE",
        "151562": "RESP_RATE",
        "151554": "RESP_RATE",
    },
    "etco2": {"151708": "CONC_AWAY_CO2_ET", "151728": "AWAY_CO2_ET"},
    "fio2": {"152196": "CONC_AWAY_O2_INSP"},
    "sao2": {"150324": "SAT_O2_ART"},
    "ph": {"159748": "CONC_PH_ART"},
    "paco2": {"159752": "CONC_PCO2_ART"},
    "hemoglobin": {"159764": "CONC_HB_ART", "160120": "CONC_HB_GEN"},
    "glucose": {"160020": "CONC_GLU_GEN", "160184": "CONC_GLU_CAPILLARY_WHOLEBLOOD"},
}

VARIABLES = {
    spelling: (variable, rank)
    for variable, terms in _TERMS.items()
    for rank, (code, name) in enumerate(terms.items())
    for spelling in (code, f"MDC_{name}")
}
"""A variable and a rank, by code or by reference id."""

_DIMENSIONS = (
    (512, "DIMLESS", "1"),
    (544, "PERCENT", "%"),
    (992, "PH", "[pH]"),
    (2112, "X_G_PER_DL", "g/dL"),
    (2130, "MILLI_G_PER_DL", "mg/dL"),
    (2720, "BEAT_PER_MIN", "/min"),
    (2752, "PULS_PER_MIN", "/min"),
    (2784, "RESP_PER_MIN", "/min"),
    (3843, "KILO_PASCAL", "kPa"),
    (3872, "MMHG", "mm[Hg]"),
    (4416, "FAHR", "[degF]"),
    (4722, "MILLI_MOLE_PER_L", "mmol/L"),
    (6048, "DEGC", "Cel"),
    (6240, "VOL_PERCENT", "%"),
)
_DIMENSION_PARTITION = 4 << 16

UNITS = {
    spelling: ucum
    for term, name, ucum in _DIMENSIONS
    for spelling in (str(_DIMENSION_PARTITION + term), f"MDC_DIM_{name}")
}
"""UCUM units, by code or by reference id."""
