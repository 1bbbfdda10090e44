"""A small invocation of every command, for `test_output_contract.py`.

Together, a command's samples give each of its output options. A sample may read `examples/`, the
files of `INPUT_FILES` and the outputs of the samples above it. Each one runs several times.
"""

import shlex

THERMAL = "--package examples/soc.toml --unit K"
SURROGATE = "--params a,b --low fast --high slow"
WORKLOADS = "--features bench/test-features.csv"

SAMPLES = [
    shlex.split(line)
    for line in [
        "graph generate sameprob --tasks 8 --out sameprob.stg",
        "graph generate samepred --tasks 8 --out samepred.dot",
        "graph generate layrprob --tasks 8 --layers 2 --out layrprob.csv",
        "graph generate layrpred --tasks 8 --layers 2 --out layrpred.parquet",
        "graph generate fft --out fft.stg",
        "graph generate cholesky --tiles 2 --out cholesky.stg",
        "graph generate stencil --out stencil.stg",
        "graph convert sameprob.stg samepred.dot --out converted.stg",
        "graph info graph.stg",
        #
        "map graph.stg --chip chip.toml --config nominal --out design.json --report design.html",
        "sweep graph.stg --chip chip.toml --noc ideal --out sweep.csv --report sweep.html",
        "pareto graph.stg --chip chip.toml --noc ideal --method sweep --points 2 --out curve.csv"
        " --report curve.html",
        "check design.json",
        "export design.json --to csv --out placement.csv",
        "export design.json --to perfetto --out trace.json",
        "export design.json --to noxim --out traffic.txt",
        "export design.json --to hotspot --out design.flp",
        "evaluate graph.stg --chip chip.toml --noc ideal --mapping placement.csv --out mappings.csv"
        " --report mapping.html",
        #
        "chip list",
        "chip show chip.toml",
        "chip import power.csv --out board.toml",
        "chip calibrate chain.dot --chip board.toml --mapping tried.csv --measured measured.csv"
        " --out calibrated.toml --report calibration.html",
        #
        "dataset build --out sweeps --applications 16 --max-tasks 24 --tail-share 0"
        " --chip chip.toml --noc ideal --workers 1",
        "advisor train sweeps --model top-n --out sweeps.advisor",
        "advisor train --features F.csv --costs C.csv --model top-n --out top.advisor",
        "advisor predict top.advisor --features F.csv --out picks.csv",
        "advisor evaluate top.advisor --features F.csv --costs C.csv --report advisor.html",
        #
        f"surrogate fit runs.csv {SURROGATE} --out runs.model --report fit.html",
        "surrogate predict runs.model runs.csv --out predicted.csv",
        f"surrogate study runs.csv {SURROGATE} --layers 1 --neurons 2 --high-percent 50"
        " --repeats 1 --workers 1 --out trials.csv --report study.html",
        "explore study.toml --out results.csv --report explore.html",
        "ask study.toml --out asked.csv",
        "tell study.toml 1 slow=23 --out asked.csv",
        #
        "thermal solve --layers stack.lcf --power examples/quad.ptrace --grid 8x8 --out T.npy"
        " --package examples/quad.config --steady T.steady --picture T.png --report T.html",
        "thermal transient --layers stack.lcf --power examples/quad.ptrace --grid 4x4 --out T.csv"
        " --package examples/quad.config --save-state T.state --state-space T.npz"
        " --picture curves.png --report curves.html",
        "thermal sensors examples/soc-sensors.csv --package examples/soc.toml --model block"
        " --out sensed.csv",
        f"thermal invert image.npy {THERMAL} --method laplacian --out P.npy --blocks blocks.csv"
        " --picture P.svg --report P.html",
        f"thermal calibrate image.npy {THERMAL} --watts 9 --out fitted.toml --picture fitted.png"
        " --report fitted.html",
        "thermal design design.json --out heat.npy --picture heat.png --report heat.html",
        "hotspot -c examples/quad.config -f examples/quad.flp -p examples/quad.ptrace -grid_rows 4"
        " -grid_cols 4 -o H.ttrace -d H.config -steady_file H.steady -grid_steady_file H.grid"
        " -grid_transient_file H.frames",
        #
        "workload features examples/edgetpu/compile.txt examples/edgetpu/measured.csv"
        " examples/edgetpu/classifier_edgetpu.log --out workloads.csv",
        "powermap simulate --out bench --workloads 40 --side 16 --images",
        "powermap train --features bench/train-features.csv --maps bench/train-maps.npy"
        " --model mean --out power.model",
        "powermap train --features bench/train-features.csv --images bench/train-images.npy"
        " --package bench/package.toml --unit K --method laplacian --workers 1 --model mean"
        " --out inverted.model --keep-maps inverted.npy",
        "powermap train --features small.csv --maps small-maps.npy --model gan --width 0.02"
        " --epochs 1 --allow-poor-fit --out gan.model --checkpoint gan.checkpoint",
        f"powermap predict power.model {WORKLOADS} --out maps.npy --table totals.csv",
        f"powermap evaluate power.model {WORKLOADS} --maps bench/test-maps.npy --table scores.csv"
        " --picture scores.png --report scores.html",
    ]
]

# Every other option that takes a path must be an output option.
INPUT_OPTIONS = {
    *("--chip", "--costs", "--die", "--features", "--floorplan", "--idle", "--images", "--layers"),
    *("--mapping", "--maps", "--materials", "--measured", "--model", "--package", "--power"),
    *("--profile", "--voltages", "--work"),
}

FEATURES = "instance,size\n" + "".join(f"i{row},{row}\n" for row in range(20))
COSTS = "instance,small,large\n" + "".join(f"i{row},{row + 1},{20 - row}\n" for row in range(20))
RUNS = [(a, b, 9 + a * b, 20 + 2 * a * b + a) for a in range(1, 7) for b in range(1, 5)]

INPUT_FILES = {
    "graph.stg": "3\n0 0 0\n1 4 1 0\n2 5 1 0\n3 2 2 1 2\n4 0 1 3\n",
    "chip.toml": "[mesh]\ncolumns = 2\nrows = 2\nlayers = 1\n",
    "power.csv": "cluster,cores,frequency (MHz),power (mW)\ncpu,2,500,50\ncpu,2,1000,200\n",
    "chain.dot": "digraph { node [size=1000000]; a -> b }",
    "tried.csv": "mapping,task,cluster,core,operating_point\n"
    + "".join(f"{row},{task},cpu,{row // 2},{row % 2}\n" for row in range(4) for task in "ab"),
    "measured.csv": "mapping,makespan_s,energy_j\n0,0.0041,0.00021\n1,0.0021,0.00042\n"
    "2,0.0042,0.00022\n3,0.0021,0.00041\n",
    "small.csv": "size\n" + "".join(f"{row % 6}\n" for row in range(12)),
    "F.csv": FEATURES,
    "C.csv": COSTS,
    "runs.csv": "a,b,fast,slow\n" + "".join(",".join(map(str, run)) + "\n" for run in RUNS),
    "study.toml": 'minimize = ["slow"]\n[parameters]\na = [1, 2]\nb = [1, 2]\n'
    '[high]\ntable = "runs.csv"\nbudget = 2\n',
    "stack.lcf": "0\nY\nY\n1.75e6\n0.01\n0.00015\nexamples/quad.flp\n",
}
