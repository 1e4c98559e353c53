"""Draws the headline jobs of a run as an SVG: chart.py RESULTS.json CHART.svg."""

import json
import sys
from pathlib import Path

COLOURS = {"zgrid": "#0b7285", "zarrs": "#adb5bd", "tensorstore": "#adb5bd"}
LEFT, WIDTH, ROW = 210, 380, 18


def main() -> None:
    shapes, top = [], 10
    for row in (row for row in json.loads(Path(sys.argv[1]).read_text()) if row["floor"]):
        longest = max(row[tool]["seconds"] for tool in COLOURS if tool in row)
        shapes.append(f'<text x="10" y="{top + 12}" font-weight="bold">{row["job"]}</text>')
        for tool, colour in COLOURS.items():
            run = row.get(tool)
            length = round(WIDTH * run["seconds"] / longest) if run else 0
            label = f"{run['seconds']:.2f} s, {run['mib']:,} MiB" if run else "no result"
            shapes.append(f'<text x="{LEFT - 8}" y="{top + 12}" text-anchor="end">{tool}</text>')
            shapes.append(f'<rect x="{LEFT}" y="{top}" width="{length}" height="{ROW - 4}" fill="{colour}"/>')
            shapes.append(f'<text x="{LEFT + length + 6}" y="{top + 12}">{label}</text>')
            top += ROW
        top += ROW
    size = f'width="{LEFT + WIDTH + 150}" height="{top}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    Path(sys.argv[2]).write_text("\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
