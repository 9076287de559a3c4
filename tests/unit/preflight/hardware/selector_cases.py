"""Selectors and what they make of one device. A functional test holds each to the scheduler."""

import re

DRIVER = "gpu.example.com"
DEVICE = {
    "attributes": {
        "model": {"string": "A100"},
        "cores": {"int": 108},
        "ecc": {"bool": True},
        "driverVersion": {"version": "1.10.0"},
        "firmware": {"version": "2.0.0-rc.2+build.7"},
        "pci.example.com/root": {"string": "pci0000:00"},
    },
    "capacity": {"memory": {"value": "80Gi"}},
}
ERROR = "error"

_CASES = [
    ("device.driver == 'gpu.example.com'", True),
    ("A.model == 'A100'", True),
    ("A.model == 'H100'", False),
    ("A['model'] in ['A100', 'H100']", True),
    ("A.cores >= 100 && A.ecc", True),
    ("A.cores > 99.5", True),
    ("A.cores == 108.0", True),
    ("A.cores == '108'", False),
    ("A.cores > '1'", ERROR),
    ("A.cores / (A.cores - 108) == 1", ERROR),
    ("A.cores * 9223372036854775807 > 0", ERROR),
    ("A.model", ERROR),
    ("A.ecc", True),
    ("A.ecc ? A.cores == 108 : A.absent", True),
    ("device.attributes['pci.example.com'].root.startsWith('pci0000')", True),
    ("// not device.name, which isn't there\nA.ecc", True),
    # Keys that are not there
    ("A.absent == 1", ERROR),
    ("A.absent == 1 || A.ecc", True),
    ("A.absent == 1 && !A.ecc", False),
    ("A.absent == 1 || !A.ecc", ERROR),
    ("has(A.model)", True),
    ("has(A.absent)", False),
    ("'model' in A", True),
    ("has(device.attributes['other.io'].model)", False),
    ("device.attributes['other.io'].model == 'A100'", ERROR),
    ("device.attributes['other.io'].size() == 0", True),
    ("device.attributes['other' + '.io'].size() == 0", True),
    ("'other.io' in device.attributes", False),
    ("device.attributes[?'other.io'].hasValue()", True),
    ("device.attributes.exists(domain, domain.startsWith('pci'))", True),
    ("A.?model.orValue('') == 'A100'", True),
    ("A.?absent.orValue(7) == 7", True),
    ("A.?absent.hasValue()", False),
    ("A[?'cores'] == optional.of(108)", True),
    ("device.attributes['other.io'].?model.orValue('none') == 'none'", True),
    ("device.capacity['other.io'].?memory.orValue(quantity('0')) == quantity('0')", True),
    ("cel.bind(gpu, A, gpu.ecc && gpu.cores == 108)", True),
    ("cel.bind(gpu, A, gpu.absent)", ERROR),
    # Strings, lists and sets
    ("A.model.lowerAscii() == 'a100'", True),
    ("A.model.matches('^[AH][0-9]+$')", True),
    ("A.model.substring(1) == '100'", True),
    ("A.model.substring(9) == ''", ERROR),
    ("A.model.split('1')[0] == 'A'", True),
    ("A.model != 'device.example.com'", True),
    ("sets.contains(['A100', 'H100'], [A.model])", True),
    ("[1, 2].all(i, n, n > i)", True),
    # Quantities
    ("C.memory == quantity('81920Mi')", True),
    ("C.memory == quantity('85899345920')", True),
    ("C.memory == quantity('80G')", False),
    ("C.memory.compareTo(quantity('80G')) > 0", True),
    ("C.memory.compareTo(quantity('80Gi')) == 0", True),
    ("C.memory.isGreaterThan(quantity('9Gi'))", True),
    ("C.memory.isLessThan(quantity('0.5Ti'))", True),
    ("C.memory.isLessThan(quantity('80Gi'))", False),
    ("C.memory.add(quantity('1Gi')).sub(1073741824) == C.memory", True),
    ("C.memory.sub(quantity('1Ti')).add(1).isLessThan(quantity('0'))", True),
    ("sign(C.memory) == 1 && sign(quantity('-1m')) == -1", True),
    ("C.memory.isInteger() && C.memory.asInteger() == 85899345920", True),
    ("quantity('1500m').isInteger()", False),
    ("quantity('1500m').asInteger() == 1", ERROR),
    ("quantity('1500m').asApproximateFloat() == 1.5", True),
    ("isQuantity('1e3') && !isQuantity('80GB')", True),
    ("C.memory.isLessThan(quantity('80GB'))", ERROR),
    ("C.absent.isLessThan(quantity('1'))", ERROR),
    ("A.cores.isLessThan(quantity('1'))", ERROR),
    # Versions
    ("A.driverVersion.isGreaterThan(semver('1.9.5'))", True),
    ("A.driverVersion.isLessThan(semver('1.9.5'))", False),
    ("A.driverVersion.compareTo(semver('1.10.0')) == 0", True),
    ("A.driverVersion == semver('1.10.0+other')", True),
    ("A.driverVersion == '1.10.0'", ERROR),
    ("!(A.driverVersion == '1.10.0')", ERROR),
    ("A.driverVersion == '1.10.0' || A.ecc", True),
    ("A.driverVersion != '1.10.0'", True),
    ("'1.10.0' == A.driverVersion", False),
    ("A.driverVersion > '1.9.5'", ERROR),
    ("A.driverVersion > A.firmware", ERROR),
    ("A.driverVersion.isLessThan(quantity('1'))", ERROR),
    ("A.driverVersion.major() == 1 && A.driverVersion.minor() == 10", True),
    ("A.firmware.patch() == 0", True),
    ("A.firmware.isLessThan(semver('2.0.0'))", True),
    ("A.firmware.isLessThan(semver('2.0.0-rc.10'))", True),
    ("A.firmware.isGreaterThan(semver('2.0.0-rc'))", True),
    ("A.firmware.isGreaterThan(semver('2.0.0-9'))", True),
    ("A.firmware.isLessThan(semver('2.0.0-rc.a'))", True),
    ("A.driverVersion == semver('v01.010', true)", True),
    ("A.driverVersion == semver('1.10')", ERROR),
    ("isSemver('1.0.0') && !isSemver('v1.0.0') && isSemver('v1', true)", True),
    ("isSemver('1.0.0-01') || isSemver('1.0-rc', true)", False),
]


def _spelled_out(expression):
    fields = {"A": "attributes", "C": "capacity"}
    return re.sub(
        r"(?<![\w'])([AC])(?![\w'])", lambda m: f"device.{fields[m[1]]}['{DRIVER}']", expression
    )


CASES = [(_spelled_out(expression), expected) for expression, expected in _CASES]
