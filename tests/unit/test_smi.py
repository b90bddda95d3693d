import pytest

from provision.cluster.facts.smi import SmiCard, parse_smi

OLD_TABLE = """Wed Mar  4 09:00:00 2015
+------------------------------------------------------+
| NVIDIA-SMI 346.46     Driver Version: 346.46         |
|   0  Tesla K40m          Off  | 0000:05:00.0     Off |                    0 |
| N/A   30C    P0    61W / 235W |     55MiB / 11519MiB |      0%      Default |
|    0      4242    C   python                                          55MiB |
"""
MIG_TABLE = """| NVIDIA-SMI 470.1.1      Driver Version: 550.90.07      CUDA Version: ERR!     |
|   0  NVIDIA A30                     On  |   00000000:17:00.0 Off |                   On |
|   1  NVIDIA GeForce RTX 4070 ...    Off |   00000000:CA:00.0  On |                  N/A |
| MIG devices:                                                                            |
|  0    1   0   0  |              25MiB / 11968MiB    | 28      0 |  2   0    2    0    0 |
"""
NEW_HEADER = """| NVIDIA-SMI 615.10.01    KMD Version: 615.10.01     CUDA UMD Version: 13.4     |
|   0  NVIDIA GB300                   On  |   00000008:01:00.0 Off |                    0 |
"""


@pytest.mark.parametrize(
    ("text", "driver", "cards"),
    [
        (OLD_TABLE, "346.46", [SmiCard("Tesla K40m")]),
        (MIG_TABLE, "550.90.07", [SmiCard("NVIDIA A30"), SmiCard("NVIDIA GeForce RTX 4070 ...")]),
        (NEW_HEADER, "615.10.01", [SmiCard("NVIDIA GB300")]),
        ("".join(f">  {line}\r\n" for line in OLD_TABLE.splitlines()), "346.46", [SmiCard("Tesla K40m")]),
        ("NVIDIA L40S, 550.90.07, 0x26B910DE, 8.9\n", "550.90.07", [SmiCard("NVIDIA L40S", "26b9", "8.9")]),
        ("driver_version, name\n470.82.01, Tesla T4\n", "470.82.01", [SmiCard("Tesla T4")]),
        (
            "GPU 0: Tesla T4 (UUID: GPU-1)\n  MIG 1g.5gb Device 0: (UUID: MIG-2)\n",
            None,
            [SmiCard("Tesla T4")],
        ),
        (
            "Driver Version   : 535.54.03\nGPU 0000:01:00.0\n    Product Name   : NVIDIA A40\n",
            "535.54.03",
            [SmiCard("NVIDIA A40")],
        ),
    ],
)
def test_each_form(text, driver, cards):
    reading = parse_smi(text)
    assert (reading.driver, list(reading.cards), reading.fault) == (driver, cards, None)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", "reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "not loaded"),
        ("No devices were found", "inside a job"),
        ("Unable to determine the device handle for GPU 0000:41:00.0: Unknown Error", "fallen off the bus"),
        ('Field "compute_cap" is not a valid field to query.', "too old"),
        ("", "whole output"),
    ],
)
def test_each_fault_has_its_advice(cli, write, text, advice):
    assert advice in cli("resolve", "--smi", write("smi.txt", text), expect=2).error()


def test_a_lost_name_can_be_given_beside_the_file(cli, write):
    path = write(
        "smi.txt",
        OLD_TABLE.replace("Tesla K40m", "NVIDIA GeForce ...").replace("346.46", "515.48.07").encode("utf-16"),
    )
    assert "is cut off" in cli("resolve", "--smi", path, expect=2).error()
    assert cli("resolve", "--smi", path, "--gpu", "3090", "--json").json["gpus"][0]["driver"] == "515.48.07"


def test_the_pci_id_names_a_gpu_whose_name_is_unknown():
    assert parse_smi("Graphics Device, 470.57.02, 0x20B010DE").gpus("here")[0].capability == (8, 0)
