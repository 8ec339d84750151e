"""Draws the README's pictures: a match in the public ECG, and the manual's figures as a chart."""

import re

import psycopg

from bench.tables import PROJECT, create_table, one_row, read_ecg

BAR_PIXELS = 430


def draw_match() -> str:
    with psycopg.connect(autocommit=True) as db:
        db.execute("CREATE EXTENSION gpusdtw")
        create_table(db, "ecg", [(119, read_ecg("119"))])
        svg: str = one_row(
            db,
            """
            SELECT sdtw_svg(beat, samples, start_pos, end_pos, normalization => 'none',
                            title => 'A premature beat (blue), and its 300th match in the record (orange)')
            FROM ecg, LATERAL (SELECT samples[13530:13785]) AS q (beat),
                 LATERAL (SELECT * FROM sdtw_search(beat, 'ecg', 300, normalization => 'none') OFFSET 299) AS m
        """,
        )[0]
    return svg


def draw_chart() -> str:
    page = (PROJECT / "docs" / "benchmarks.md").read_text()
    ((ours, peer),) = re.findall(r"`one_core`.*\| (\d+) ms \| dtaidistance.*\| ([\d,]+) ms", page)
    bars = [("dtaidistance (C)", peer, "#999"), ("gpusdtw, from SQL", ours, "#1f6fb2")]
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" width="660" height="100" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20">One core: the best match of 512 points in a half-hour ECG</text>',
    ]
    for row, (name, figure, colour) in enumerate(bars):
        width = BAR_PIXELS * int(figure.replace(",", "")) / int(peer.replace(",", ""))
        y = 35 + 30 * row
        parts += [
            f'<text x="10" y="{y + 15}">{name}</text>',
            f'<rect x="150" y="{y}" width="{width:.1f}" height="20" fill="{colour}"/>',
            f'<text x="{156 + width:.1f}" y="{y + 15}">{figure} ms</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (PROJECT / "docs/images/match.svg").write_text(draw_match())
    (PROJECT / "docs/images/speed.svg").write_text(draw_chart())
