import xml.etree.ElementTree as ElementTree

import matplotlib
import pytest

from manywatt.errors import InputError
from manywatt.report.page import Page
from manywatt.report.style import apply_style, create_figure, escape_label, save_figure
from manywatt.report.units import format_percent, format_quantity

MARKUP = "</script><b>"


@apply_style
def plot_labelled_figure(label):
    figure, (axes,) = create_figure(height_inches=1)
    axes.set_title(escape_label(label))
    return figure


def test_nothing_given_to_a_page_becomes_markup():
    page = Page(MARKUP, MARKUP, {MARKUP: MARKUP})
    page.add_section(MARKUP, MARKUP)
    page.add_table([MARKUP, "n"], [(MARKUP, 1234)] * 3, row_limit=2)
    page.add_figure(plot_labelled_figure(MARKUP), f'">{MARKUP}')
    html = page.render_html()
    assert "<b>" not in html
    assert html.count("&lt;/script&gt;&lt;b&gt;") == 12
    assert html.count(">1,234<") == 2
    assert "first 2 of 3 rows" in html


@pytest.mark.parametrize(
    ("value", "text"),
    [(2.6e-4, "260 µJ"), (0, "0 J"), (0.99999, "1 J"), (-1500, "-1.5 kJ"), (1e-30, "1e-30 J")],
)
def test_quantities(value, text):
    assert format_quantity(value, "J") == text


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0.0%"), (0.995, "99.5%"), (0.9996, "99.96%"), (1, "100.0%")]
)
def test_fraction_below_one_never_rounds_to_100_percent(share, text):
    assert format_percent(share) == text


def test_numeric_columns_are_right_aligned():
    page = Page("", "")
    page.add_table(["a", "b", "c"], [("x 1", "2.5 µJ", -1e-9), ("1, 2", "7%", None)])
    assert '<th>a</th><th class="number">b</th><th class="number">c</th>' in page.render_html()


def test_figures_are_saved_by_suffix_and_leave_the_settings_alone(tmp_path):
    font_size = matplotlib.rcParams["font.size"]
    figure = plot_labelled_figure(r"$\unknown$ <&>")
    save_figure(figure, tmp_path / "f.png")
    save_figure(figure, tmp_path / "f.SVG")
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(tmp_path / "f.SVG").getroot().tag.endswith("svg")
    assert matplotlib.rcParams["font.size"] == font_size
    with pytest.raises(InputError, match=r"\.png or \.svg"):
        save_figure(figure, tmp_path / "f.jpg")


def test_the_browser_check_notices_a_bad_page(tmp_path, browser):
    (tmp_path / "bad.html").write_text('<img src="absent.png"><script>console.error(1)</script>')
    visit = browser.visit(tmp_path / "bad.html")
    assert visit.requests == [(tmp_path / "absent.png").as_uri()]
    assert any(entry.get("type") == "error" for entry in visit.console)
    assert visit.image_widths == [0]
