import contextlib
import os
import shutil
from pathlib import Path

import flatbuffers
import pytest
import tflite
from hypothesis import given
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.files.tables import read_table
from manywatt.workloads import PUBLISHED_FEATURES, read_workloads
from manywatt.workloads.compiler_output import parse_compiler_output
from manywatt.workloads.tflite_model import parse_tflite

EXAMPLES = Path(__file__).parents[2] / "examples/edgetpu"
FIXTURES = Path(__file__).parents[1] / "fixtures/workloads"
CONSOLE = (EXAMPLES / "compile.txt").read_text()
LOG = (EXAMPLES / "detector_edgetpu.log").read_text()


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    return [directory / name for name in files]


def read_features(paths, **options):
    return read_workloads(paths, **options).table.drop("report_files").to_dicts()


def build_small_tflite(side=96, opcodes=(0, 0, 1)):
    """CONV_2D, CONV_2D, HARD_SWISH on a 96x96x3 input, with 64 bytes of weights at the end."""
    builder = flatbuffers.Builder()

    def build_table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return builder.EndObject()

    def build_vector(items, prepend=builder.PrependUOffsetTRelative):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    buffers = build_vector([build_table("Buffer", Data=builder.CreateByteVector(bytes(64)))])
    tensors = build_vector(
        [build_table("Tensor", Shape=build_vector([1, side, side, 3], builder.PrependInt32))]
    )
    operators = build_vector([build_table("Operator", OpcodeIndex=index) for index in opcodes])
    graph = build_table(
        "SubGraph",
        Tensors=tensors,
        Operators=operators,
        Inputs=build_vector([0], builder.PrependInt32),
    )
    codes = [build_table("OperatorCode", DeprecatedBuiltinCode=n, BuiltinCode=n) for n in (3, 117)]
    model = build_table(
        "Model", OperatorCodes=build_vector(codes), Subgraphs=build_vector([graph]), Buffers=buffers
    )
    builder.Finish(model, b"TFL3")
    return bytes(builder.Output())


def test_files_are_joined_by_model(cli, tmp_path):
    out = tmp_path / "features.csv"
    result = cli(
        "workload",
        "features",
        *sorted(EXAMPLES.iterdir()),
        "--out",
        out,
        "--image-shape",
        "192x192x3",
    )
    assert result.exit_code == 0
    table = read_table(out)
    assert table.columns[1:32] == list(PUBLISHED_FEATURES)
    assert len(PUBLISHED_FEATURES) == 31
    classifier, detector = table.to_dicts()
    assert all(detector[name] is not None for name in PUBLISHED_FEATURES)
    assert (detector["image_shape"], classifier["image_shape"]) == (320, 192)
    assert (detector["LOGISTIC_count"], classifier["LOGISTIC_count"]) == (12, 0)
    assert (detector["RESHAPE_count"], detector["cpu_ops"]) == (6, 3)
    assert classifier["onchip_mem_used_bytes"] == 2.5 * 2**20


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f">> {line}\n" for line in text.splitlines()),
        lambda text: text.replace("\n\n", "\n").replace("    ", "\t"),
        lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()),
        lambda text: f"Here is my output:\n```\n{text}```\nTPU 2 is idle\n",
        lambda text: text.replace("MiB", " MiB").rstrip(),
        lambda text: text + text,
    ],
)
def test_pasted_output_reads_like_the_original(tmp_path, transform):
    clean, pasted = write_files(tmp_path, {"a.txt": CONSOLE, "b.txt": transform(CONSOLE)})
    assert read_features([pasted]) == read_features([clean])


def test_output_truncated_at_any_character_gives_no_wrong_value():
    complete = {r.model: r for r in parse_compiler_output(CONSOLE, Path("a")).reports}
    for end in range(len(CONSOLE)):
        for report in parse_compiler_output(CONSOLE[:end], Path("a")).reports:
            if report.values:
                assert report.values.items() <= complete[report.model].values.items(), end
                assert report.truncation or report.values == complete[report.model].values, end


def test_a_log_truncated_inside_a_row_is_reported():
    start = LOG.index("CONV_2D")
    for end in range(start + 1, LOG.index("TPU", start) + 3):
        (report,) = parse_compiler_output(LOG[:end], Path("a")).reports
        assert report.truncation, end
        assert not report.values


def test_a_log_truncated_between_rows_is_found_by_the_consoles_total(tmp_path):
    paths = write_files(tmp_path, {"a.txt": CONSOLE, "a.log": LOG[: LOG.index("LOGISTIC")]})
    detector = read_features(paths)[1]
    assert detector["report_status"] == "truncated"
    assert (detector["total_ops"], detector["CONV_2D_count"], detector["SUB_count"]) == (
        104,
        48,
        None,
    )


def test_models_with_one_name_are_paired_by_directory(tmp_path):
    files = {
        "a/out.txt": CONSOLE,
        "b/out.txt": CONSOLE.replace("9.50MiB", "9.75MiB"),
        "b/detector_edgetpu.log": LOG.replace("ADD", "SUB"),
        "a/detector_edgetpu.log": LOG,
    }
    rows = [row for row in read_features(write_files(tmp_path, files)) if row["total_ops"] == 104]
    assert [(r["model_size_bytes"] / 2**20, r["SUB_count"]) for r in rows] == [(9.5, 0), (9.75, 10)]


def test_a_log_that_could_be_either_models_joins_neither(tmp_path):
    files = {"a/x.txt": CONSOLE, "b/x.txt": CONSOLE.replace("9.50MiB", "9.75MiB"), "c/x.log": LOG}
    rows = [row for row in read_features(write_files(tmp_path, files)) if row["total_ops"] == 104]
    assert [row["ADD_count"] for row in rows] == [None, None, 10]


def test_a_side_table_as_people_type_it(tmp_path):
    side = "Times\n\nModel;Inference Time\nDetector_edgetpu.tflite;9,4\nother;1\n"
    result = read_workloads(write_files(tmp_path, {"a.log": LOG, "times.csv": side}))
    assert result.table["inference_time_ms"].to_list() == [9.4]
    assert result.problems[0].endswith("match no model, or several: other.")


def test_a_failure_writes_nothing_unless_skipped(cli, tmp_path):
    failure = (
        "Edge TPU Compiler version 16.0.1\nCompilation failed: out of luck.\nCompilation failed!\n"
    )
    paths, out = write_files(tmp_path, {"good.log": LOG, "bad.txt": failure}), tmp_path / "out.csv"
    result = cli("workload", "features", *paths, "--out", out)
    assert (result.exit_code, out.exists()) == (2, False)
    assert "bad.txt, line 2: the compiler failed: out of luck." in result.stderr
    result = cli("workload", "features", *paths, "--skip-failed", "--json")
    assert len(result.json["workloads"]) == len(result.json["problems"]) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", CONSOLE.replace("9.50MiB", "9.5 parsecs"), r"line \d+: '9.5 parsecs'"),
        ("a.txt", CONSOLE.replace("operations: 104", "operations: 14"), "more operations"),
        ("a.txt", CONSOLE[: CONSOLE.index("Input model")], "truncated before"),
        ("a.csv", "model,cpu_ops\ndetector,4\n", "cpu_ops 4, but it is 3"),
        ("a.csv", "model,image_shape\ndetector,big\n", "row 1: image_shape"),
        ("a.csv", "model,width_multiplier\ndetector,-1\n", "zero or more"),
        ("a.csv", "model,width_multiplier\ndetector,1\ndetector.tflite,2\n", "listed again"),
        ("a.csv", "name,width_multiplier\ndetector,1\n", "no column 'model'"),
        ("a.csv", "model,inference_time\n,W\ndetector,1\n", "cannot be converted"),
        ("a.tflite", "not a model", "TFL3"),
    ],
)
def test_bad_input(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_workloads(write_files(tmp_path, {"good.log": LOG, name: text}))


def test_tflite_operators_and_shape():
    report = parse_tflite(build_small_tflite(), Path("net.tflite"))
    assert report.operators == {"CONV_2D": 2, "HARD_SWISH": 1}
    assert report.values["image_shape"] == 96


@pytest.mark.parametrize("side", [1, -1])
def test_an_input_of_any_size_gives_no_image_shape(side):
    assert "image_shape" not in parse_tflite(build_small_tflite(side), Path("net.tflite")).values


@pytest.mark.parametrize("kept_fraction", [0.1, 0.5, 0.95])
def test_a_tflite_file_that_is_truncated_is_refused(kept_fraction):
    data = build_small_tflite()
    with pytest.raises(InputError, match="truncated"):
        parse_tflite(data[: int(len(data) * kept_fraction)], Path("net.tflite"))


@given(
    st.dictionaries(st.integers(0, len(build_small_tflite()) - 1), st.integers(0, 255), max_size=6)
)
def test_a_damaged_tflite_file_gives_counts_or_a_clean_error(changes):
    data = bytes(changes.get(index, byte) for index, byte in enumerate(build_small_tflite()))
    with contextlib.suppress(InputError):
        report = parse_tflite(data, Path("net.tflite"))
        assert report.values["total_ops"] == sum(report.operators.values())


@given(st.lists(st.sampled_from((CONSOLE + LOG).splitlines()) | st.text(max_size=20), max_size=40))
def test_shuffled_lines_give_consistent_counts_or_a_clean_error(lines):
    with contextlib.suppress(InputError):
        for report in parse_compiler_output("\n".join(lines), Path("a")).reports:
            if report.lists_every_operator:
                assert report.values["total_ops"] == sum(report.operators.values())


def test_a_directory_is_refused_with_the_way_to_name_its_files():
    with pytest.raises(InputError, match=r"is a directory.*edgetpu.\*"):
        read_workloads([EXAMPLES])


def test_a_side_table_alone_claims_no_report():
    assert {row["report_status"] for row in read_features([EXAMPLES / "measured.csv"])} == {"none"}


def test_rows_are_in_the_order_of_the_files(tmp_path):
    names = ["net2", "net10", "net1"]
    paths = write_files(tmp_path, {f"{name}.log": LOG.replace("detector", name) for name in names})
    assert [row["model"] for row in read_features(paths)] == names


def test_an_image_side_may_be_padded_with_any_kind_of_space():
    assert (
        read_features([EXAMPLES / "compile.txt"], given={"image_shape": "\x1f96"})[0]["image_shape"]
        == 96
    )


def test_a_side_table_of_every_model_sets_the_row_order(tmp_path):
    logs = {f"{name}.log": LOG.replace("detector", name) for name in ("net1", "net10", "net2")}
    paths = write_files(tmp_path, logs | {"some.csv": "model,x\nnet2,1\nnet1,2\n"})
    assert [row["model"] for row in read_features(paths)] == ["net1", "net10", "net2"]
    paths += write_files(tmp_path, {"all.csv": "model,y\nnet1,1\nNET2,2\nother,0\nnet10,3\n"})
    rows = [(row["model"], row["y"]) for row in read_features(paths)]
    assert rows == [("net1", 1), ("net2", 2), ("net10", 3)]


@pytest.fixture(name="shared_log")
def copy_shared_log(tmp_path):
    """Two compilations of different models named `model`, and the log of the second."""
    directory = shutil.copytree(
        FIXTURES / "shared_log", tmp_path / "logs", copy_function=shutil.copy
    )
    return sorted(directory.iterdir())


def test_an_overwritten_log_describes_only_the_latest_compilation(shared_log):
    first, second = read_features(shared_log)
    assert (first["CONV_2D_count"], second["CONV_2D_count"]) == (None, 30)
    assert (first["total_ops"], first["model_size_bytes"]) == (36, 2**20)
    assert "a later compilation overwrote" in first["report_note"]


def test_modification_times_identify_the_latest_compilation(shared_log):
    os.utime(shared_log[2], (0, 0))
    assert [row["CONV_2D_count"] for row in read_features(shared_log)] == [30, None]


def test_a_log_describes_every_compilation_of_the_same_input(shared_log):
    shared_log[1].write_text(shared_log[1].read_text().replace("size: 1.00MiB", "size: 2.00MiB"))
    assert [row["CONV_2D_count"] for row in read_features(shared_log)] == [30, 30]


def test_an_overwritten_model_file_describes_only_the_latest_compilation(tmp_path):
    data = build_small_tflite()
    (tmp_path / "model.tflite").write_bytes(data)
    console = (FIXTURES / "shared_log/run1.txt").read_text().replace("ions: 36", "ions: 3")
    console = console.replace("size: 1.00MiB", f"size: {len(data)}.00B")
    write_files(tmp_path, {"runs.txt": console + console.replace("5.10MiB", "4.10MiB")})
    rows = read_features(sorted(tmp_path.iterdir()))
    assert [row["image_shape"] for row in rows] == [None, 96]


def test_a_name_that_starts_like_zlib_data_is_text():
    rows = read_features([FIXTURES / "caret.csv"])
    assert [(row["model"], row["inference_time_ms"]) for row in rows] == [("x^2", 1), ("net", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "Model,Inference time (s),Model size (KiB)\nnet,0.002,3\n",
        "model,inference_time_us,model_size_kib\nnet,2000,3\n",
        "model,inference_time,model_size\n,s,KiB\nnet,0.002,3\n",
    ],
)
def test_the_units_of_a_side_table_are_converted(tmp_path, text):
    (row,) = read_features(write_files(tmp_path, {"side.csv": text}))
    assert (row["inference_time_ms"], row["model_size_bytes"]) == (2, 3072)
