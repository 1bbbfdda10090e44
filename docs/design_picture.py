"""Draws design.png from the example: `python docs/design_picture.py` in the checkout."""

import io

from PIL import Image

from manywatt.graphs import read_graph
from manywatt.mapping import map_graph, pose
from manywatt.report import mapping, style
from manywatt.studies.heat import design_heat

mapped = map_graph(pose(read_graph("examples/app1000.stg"), single_die=True), dies=0)
design = mapped.design
figures = [
    mapping.domains_figure(design),
    mapping.schedule_figure(design),
    mapping.draw_variation(design, mapped.problem.die),
    mapping.temperature_figure(design, design_heat(design).core_k),
]
width, height, margin = 1050, 490, 15
picture = Image.new("RGB", (2 * width, 2 * height), "white")
for index, figure in enumerate(figures):
    inches = (side / style.DOTS_PER_INCH for side in (width - 2 * margin, height - 2 * margin))
    figure.set_size_inches(*inches)
    panel = Image.open(io.BytesIO(style.render_figure(figure, "png")))
    picture.paste(panel, (index % 2 * width + margin, index // 2 * height + margin))
picture.save("docs/design.png", optimize=True)
