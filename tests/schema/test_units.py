import gzip
import json

import numpy as np
import polars as pl
import pytest

from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import CATALOGUE, find_loinc
from coverwatch.schema.units import convert


@pytest.mark.parametrize(
    ("name", "value", "units", "expected"),
    [
        ("temperature", 98.6, "[degF];°F;F;deg F;Deg. F;Fahrenheit;℉", 37),
        ("temperature", 310.15, "K", 37),
        ("heart_rate", 80, "/min;{beats}/min;bpm;beats/minute;beats per minute;1/min", 80),
        ("spo2", 0.97, "1;fraction;{ratio}", 97),
        ("fio2", 40, "%", 0.4),
        ("hematocrit", 0.42, "L/L", 42),
        ("paco2", 5.33, "kPa", 40),
        ("mean_bp", 70, "mm[Hg];mmHg;MM HG;mm(hg);torr", 70),
        ("glucose", 5.55, "mmol/L;mM;MMOL/L", 100),
        ("glucose", 1, "g/L", 100),
        ("creatinine", 88.4, "umol/L;µmol/L;μmol/l;micromol/L", 1),
        ("bilirubin_total", 17.1, "umol/L", 1),
        ("bilirubin_direct", 17.1, "umol/L", 1),
        ("bun", 3.57, "mmol/L", 10),
        ("calcium", 2.5, "mmol/L", 10.02),
        ("calcium", 5, "mEq/L", 10.02),
        ("magnesium", 1.646, "meq/L", 2),
        ("phosphate", 0.969, "mmol/L", 3),
        ("lactate", 18.02, "mg/dL;mg%", 2),
        ("potassium", 4, "mEq/L", 4),
        ("base_excess", -3, "mEq/L", -3),
        ("hemoglobin", 120, "g/L", 12),
        ("hemoglobin", 12, "GM/DL;g%", 12),
        ("hemoglobin", 7.447, "mmol/L", 12),
        ("fibrinogen", 3, "g/L", 300),
        ("troponin_i", 40, "ng/L;pg/mL", 0.04),
        ("troponin_i", 2, "ug/L;mcg/L", 2),
        ("ast", 1, "ukat/L", 60),
        ("ast", 30, "IU/L;[IU]/L;Units/L", 30),
        ("wbc", 9, "10*9/L;10^9/L;x10E3/uL;K/mcL;10³/µL;G/L;/nL;thou/cumm;x10(3)/mcL", 9),
        ("platelets", 200_000, "{cells}/uL;/mm3;cells/uL", 200),
        ("age", 18, "mo", 1.5),
    ],
)
def test_known_pairs_of_values(name, value, units, expected):
    for unit in units.split(";"):
        assert convert(value, unit, CATALOGUE[name]) == pytest.approx(expected, rel=1e-3), unit


def test_a_variables_own_unit_changes_nothing():
    for variable in CATALOGUE.values():
        assert convert(7.3, variable.unit, variable) == 7.3
    assert convert(np.array([32.0, 212]), "F", CATALOGUE["temperature"]).round(6).tolist() == [0, 100]


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("temperature", ""),
        ("fio2", "L/min"),
        ("glucose", "mEq/L"),
        ("troponin_i", "mmol/L"),
        ("heart_rate", "mm[Hg]"),
        ("wbc", "%"),
        ("creatinine", "mg/24h"),
        ("glucose", "(" * 100_000),
    ],
    ids=lambda text: text[:12],
)
def test_a_unit_that_does_not_fit_is_refused(name, unit):
    with pytest.raises(CoverwatchError, match=f"{name} cannot be converted"):
        convert(1.0, unit, CATALOGUE[name])


def test_no_loinc_code_is_mistyped_or_shared():
    codes = [code for variable in CATALOGUE.values() for code in variable.loinc]
    assert len(set(codes)) == len(codes)
    for code in codes:
        doubled = [int(digit) * (1 + at % 2) for at, digit in enumerate(code.replace("-", "")[::-1])]
        assert sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0, code


def test_every_real_fhir_vital_sign_has_a_variable_and_a_unit(data_dir):
    found = {}
    with gzip.open(data_dir / "fhir/mimic-iv-demo/MimicObservationVitalSignsED.ndjson.gz") as lines:
        for observation in map(json.loads, lines):
            for part in observation.get("component", [observation]):
                if quantity := part.get("valueQuantity"):
                    variable = find_loinc(part["code"]["coding"][0]["code"])
                    found.setdefault(variable.name, []).append(
                        convert(quantity["value"], quantity["code"], variable)
                    )
    medians = {name: pl.Series(values, dtype=pl.Float64).median() for name, values in found.items()}
    usual = {"heart_rate": 85, "spo2": 98, "temperature": 36.8, "systolic_bp": 125, "diastolic_bp": 70}
    assert medians == pytest.approx(usual | {"respiratory_rate": 18}, rel=0.1)
