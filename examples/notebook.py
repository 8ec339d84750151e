"""Load signals from NumPy, search them, and plot a match. Each `# %%` starts a notebook cell."""

# %%
import matplotlib.pyplot as plt
import numpy as np
import psycopg

random = np.random.default_rng(1)
signals = random.normal(size=(20, 10_000)).cumsum(axis=1).astype(np.float32)
query = 3 * signals[7, 4000:4200] + 100

# %% Load by binary COPY. Bytes are far quicker to send than lists of Python floats.
db = psycopg.connect(autocommit=True)
db.execute("CREATE EXTENSION IF NOT EXISTS gpusdtw")
db.execute("CREATE TEMP TABLE upload (id integer, bytes bytea)")
with db.cursor().copy("COPY upload FROM STDIN (FORMAT binary)") as copy:
    copy.set_types(["integer", "bytea"])
    for number, signal in enumerate(signals):
        copy.write_row((number, signal.astype("<f4").tobytes()))
db.execute("CREATE TABLE walks AS SELECT id, series_from_bytes(bytes) AS samples FROM upload")

# %% Search. The query has another level and scale, so each window is z-scored alone.
matches = db.execute(
    "SELECT * FROM sdtw_search(%s, 'walks', k => 3, normalization => 'window')", [query.tolist()]
).fetchall()
for key, distance, start, end in matches:
    print(f"signal {key}, samples {start} to {end}: {distance:.2f}")

# %% Fetch the second best match, and plot it. In NumPy it is signal[start - 1 : end].
key, _, start, end = matches[1]
((raw,),) = db.execute(
    "SELECT series_to_bytes(series_slice(samples, %s, %s)) FROM walks WHERE id = %s",
    [start, end, int(key)],
)
figure, (above, below) = plt.subplots(2)
above.plot(query)
below.plot(range(start, end + 1), np.frombuffer(raw, "<f4"))
figure.savefig("match.png")
