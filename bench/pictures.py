"""Draws the manual's pictures: a match in the public ECG, discords in the taxi data, and a chart."""

import re

import numpy as np
import psycopg
from numpy.typing import ArrayLike

from bench.tables import PROJECT, create_table, one_row, read_csv, read_ecg

BAR_PIXELS = 430
PLOT_PIXELS = 860
DAY = 48


def draw_match() -> str:
    with psycopg.connect(autocommit=True) as db:
        db.execute("CREATE EXTENSION gpusdtw")
        create_table(db, "ecg", [(119, read_ecg("119"))])
        svg: str = one_row(
            db,
            """
            SELECT sdtw_svg(beat, samples, start_pos, end_pos,
                            title => 'A premature beat (blue), and its 300th match in the record (orange)')
            FROM ecg, LATERAL (SELECT samples[13530:13785]) AS q (beat),
                 LATERAL (SELECT * FROM sdtw_search(beat, 'ecg', 300) OFFSET 299) AS m
        """,
        )[0]
    return svg


def draw_curve(values: ArrayLike, step: float, top: int, colour: str) -> str:
    heights = np.asarray(values) / np.max(values)
    points = " ".join(
        f"{10 + at * step:.1f},{top + 90 * (1 - y):.0f}" for at, y in enumerate(heights)
    )
    return f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="0.8"/>'


def draw_anomalies() -> str:
    rides = read_csv("sensors/nyc_taxi.csv")
    counts = [float(row["value"]) for row in rides]
    with psycopg.connect(autocommit=True) as db:
        create_table(db, "rides", [("taxi", counts)])
        discords = db.execute(
            "SELECT start_pos FROM dtw_discords('rides', %s, 5, radius => 2, normalization => 'window')",
            [DAY],
        ).fetchall()
        profile = db.execute(
            "SELECT distance FROM rides, series_profile(samples, %s, radius => 2)", [DAY]
        ).fetchall()

    first = next(at for at, row in enumerate(rides) if row["timestamp"] >= "2014-10-15")
    step = PLOT_PIXELS / (len(rides) - first)
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" width="880" height="265" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *(
                f'<rect x="{10 + (start - 1 - first) * step:.1f}" y="28" width="{DAY * step:.1f}" height="212" fill="#fbd9b5"/>'
                for (start,) in discords
            ),
            '<text x="10" y="20">Taxi passengers each half hour, with the five discords shaded</text>',
            draw_curve(counts[first:], step, 28, "#1f6fb2"),
            '<text x="10" y="142">Distance from each day to its nearest neighbour</text>',
            draw_curve([distance for (distance,) in profile[first:]], step, 150, "#333"),
            *(
                f'<text x="{10 + at * step:.1f}" y="257" text-anchor="middle">{row["timestamp"][:10]}</text>'
                for at, row in enumerate(rides[first:])
                if row["timestamp"].endswith("-01 00:00:00")
            ),
            "</svg>\n",
        ]
    )


def draw_chart() -> str:
    page = (PROJECT / "docs" / "benchmarks.md").read_text()
    ((ours, peer),) = re.findall(
        r"`dtaidistance`.*\| (\d+) ms \| dtaidistance.*\| ([\d,]+) ms", page
    )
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
    (PROJECT / "docs/images/anomalies.svg").write_text(draw_anomalies())
    (PROJECT / "docs/images/speed.svg").write_text(draw_chart())
