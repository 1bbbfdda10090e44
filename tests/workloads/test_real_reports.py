"""Real compiler output, against values transcribed from the files."""

import pytest

from manywatt.errors import InputError
from manywatt.workloads import PUBLISHED_FEATURES, read_workloads

KIB, MIB = 2**10, 2**20
SIZES = [
    f"{name}_bytes"
    for name in ("model_size", "onchip_mem_used", "onchip_mem_remain", "offchip_mem_used")
]
SPLIT = ("total_ops", "tpu_ops", "cpu_ops")


@pytest.fixture(name="read_rows")
def create_row_reader(reference_data):
    def read_rows(*names, **options):
        files = [reference_data / "edgetpu" / name for name in names]
        return read_workloads(files, **options).table.to_dicts()

    return read_rows


def get_operator_counts(row):
    return {n.removesuffix("_count"): v for n, v in row.items() if n.endswith("_count") and v}


CONSOLES = [
    ("v14_retry_then_success_cut", 0, "cam-ai_model_quant",
     (46.29 * MIB, 5.99 * MIB, 74 * KIB, 15.73 * MIB), (108, 102, 6), "truncated"),
    ("v15_all_mapped_quoted", 0, "yolo_no_fake_input",
     (2.77 * MIB, 2.71 * MIB, 5.02 * MIB, 29.07 * MIB), (68, 68, 0), "complete"),
    ("v15_three_subgraphs_cut", 0, "model",
     (1.4 * MIB, 1.3 * MIB, 6.89 * MIB, 0), (25, 23, 2), "truncated"),
    ("v16_cocompile_cut", 0, "1",
     (1.91 * MIB, 2.27 * MIB, 1.07 * MIB, 0), (57, 57, 0), "complete"),
    ("v16_cocompile_cut", 1, "2",
     (1.87 * MIB, 2 * MIB, 1.07 * MIB, 0), (6, None, None), "truncated"),
    ("v16_cocompile_no_blank_lines_cut", 0, "cnn_first_edge",
     (8 * MIB, 1.75 * MIB, 3.75 * KIB, 6.97 * MIB), (313, 313, 0), "complete"),
    ("v16_cocompile_no_blank_lines_cut", 1, "rnn_second",
     (2.97 * MIB, 5.29 * MIB, 3.75 * KIB, 158.06 * KIB), (78, 78, 0), "truncated"),
    ("v16_no_table", 0, "quantized_model",
     (4.04 * MIB, 604.5 * KIB, 511.5 * KIB, 3.45 * MIB), (50, 50, 0), "complete"),
    ("v16_segments_search_cut", 0, "rede_modelo3_73_segment_0_of_2",
     (5.21 * MIB, 6.02 * MIB, 1.02 * MIB, 0), (84, 84, 0), "complete"),
    ("v16_two_subgraphs_full", 0, "yolov5s-int8-224",
     (7.37 * MIB, 6.08 * MIB, 0, 1.7 * MIB), (294, 289, 5), "complete"),
    ("v2.0_resnet50_available", 0, "resnet50",
     (25.08 * MIB, 6.25 * MIB, 0, 18.43 * MIB), (77, 77, 0), "complete"),
    ("v2.1_fallback_cut", 0, "model2",
     (8.11 * MIB, 6.86 * MIB, 7.75 * KIB, 1.22 * MIB), (93, 83, 10), "truncated"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "index", "model", "sizes", "split", "status"), CONSOLES)
def test_console_output(read_rows, name, index, model, sizes, split, status):
    row = read_rows(f"console/{name}.txt")[index]
    assert (row["model"], row["report_status"]) == (model, status)
    assert [row[name] for name in SIZES] == pytest.approx(sizes, abs=0.5)
    assert tuple(row[name] for name in SPLIT) == split
    assert row["inference_time_ms"] is None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("console/v14_fail_not_quantized.txt", "line 3.*my_mnist_quant: Model not quantized"),
        ("console/v16_fail_dynamic_tensors.txt", "failed in Tflite interpreter"),
        ("console/v16_fail_large_activation.txt", "large activation tensors"),
        ("console/v2.0_fail_internal.txt", "Internal compiler error"),
        ("LICENSE.Apache-2.0", "neither"),
    ],
)
def test_failures_give_their_cause(read_rows, name, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(name)


def test_only_a_failure_that_was_not_retried_is_reported(reference_data):
    directory = reference_data / "edgetpu/console"
    assert not read_workloads([directory / "v14_retry_then_success_cut.txt"]).problems
    (problem,) = read_workloads([directory / "v16_segments_search_cut.txt"]).problems
    assert "large activation tensors" in problem


@pytest.mark.parametrize(
    ("name", "split", "expected_counts"),
    [
        ("v1.0_mobilenet_v2_edgetpu.log", (70, 70, 0), {"PAD": 5, "MUL": 0}),
        ("v1.0_padding_edgetpu.log", (1, 1, 0), {"PAD": 1, "CONV_2D": 0}),
        ("v1.0_ssd_custom_edgetpu.log", (64, 63, 1), {"CUSTOM": 1, "LOGISTIC": 1}),
        ("v15_dense_edgetpu.log", (3, 3, 0), {"FULLY_CONNECTED": 2}),
        ("v16_efficientdet_edgetpu.log", (513, 510, 3), {"TANH": 20, "L2_NORMALIZATION": 10}),
        ("v2.1_resnet_fallback_edgetpu.log", (77, 75, 2), {"CONV_2D": 53, "QUANTIZE": 1}),
        ("yolov5n-int8_edgetpu_160.log", (262, 262, 0), {"LOGISTIC": 66}),
        ("yolov8n_full_integer_quant_edgetpu_192.log", (257, 257, 0), {"TRANSPOSE": 6}),
        ("rows_only_fragment.txt", (None,) * 3, {"PAD": 18, "QUANTIZE": 2, "SOFTMAX": None}),
    ],
)
def test_operator_logs(read_rows, name, split, expected_counts):
    (row,) = read_rows(f"oplog/{name}")
    assert tuple(row[name] for name in SPLIT) == split
    assert {name: row[f"{name}_count"] for name in expected_counts} == expected_counts
    assert row["model_size_bytes"] is None


def test_mobilenet_v2_agrees_with_its_log(read_rows):
    files = "models/model_mobilenet_v2_w_fc_224x224x3.tflite", "oplog/v1.0_mobilenet_v2_edgetpu.log"
    (model,), (log,), (merged_row,) = read_rows(files[0]), read_rows(files[1]), read_rows(*files)
    assert get_operator_counts(model) == get_operator_counts(log) == get_operator_counts(merged_row)
    assert sum(get_operator_counts(model).values()) == 70
    assert (merged_row["image_shape"], merged_row["model_size_bytes"], merged_row["tpu_ops"]) == (
        224,
        3573224,
        70,
    )


@pytest.mark.parametrize(
    ("name", "total", "side"),
    [
        ("mobilenet_v1_0.25_128_quant", 31, 128),
        ("keras_lstm_mnist_ptq", 6, None),
        ("split_concat", 3, 8),
        ("model_padding_128x128x3", 1, 2),  # it pads 2x2 to 128x128
    ],
)
def test_a_compiled_model_hides_what_its_source_shows(read_rows, name, total, side):
    (compiled_row,) = read_rows(f"models/{name}_edgetpu.tflite")
    assert (
        compiled_row["total_ops"],
        compiled_row["CONV_2D_count"],
        compiled_row["tpu_subgraphs"],
    ) == (None, None, 1)
    assert "hides its operators" in compiled_row["report_note"]
    (merged_row,) = read_rows(f"models/{name}_edgetpu.tflite", f"models/{name}.tflite")
    assert (merged_row["total_ops"], merged_row["tpu_ops"], merged_row["image_shape"]) == (
        total,
        total,
        side,
    )


def test_custom_operator(read_rows):
    assert get_operator_counts(read_rows("models/model_invoking_error.tflite")[0]) == {"CUSTOM": 1}


def test_latency_table(read_rows):
    row = read_rows("latency_reference_x86_64.txt")[1]
    assert (row["model"], row["inference_time_ms"]) == ("inception_v4_299_quant", 84.25)
    assert sum(row[name] is not None for name in PUBLISHED_FEATURES) == 1


def test_different_models_with_one_name_stay_apart(read_rows):
    logs = "v15_dense", "v16_efficientdet", "v2.1_resnet_fallback"
    rows = read_rows(
        "console/v15_three_subgraphs_cut.txt", *(f"oplog/{n}_edgetpu.log" for n in logs)
    )
    assert [row["total_ops"] for row in rows] == [25, 3, 513, 77]
    assert len({row["model"] for row in rows}) == 4
