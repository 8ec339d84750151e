"""Load signals from NumPy, search them, and plot the matches. Each `# %%` starts a notebook cell."""

# %%
import numpy as np

import gpusdtw

signals = np.random.default_rng(1).normal(size=(20, 10_000)).cumsum(axis=1)
query = 3 * signals[7, 4000:4200] + 100

# %% The key of each signal is its index in the array.
db = gpusdtw.connect()
db.load("walks", signals)

# %% The query has another level and scale, but the same shape.
found = db.search(query, "walks", k=3)
print(found)

# %% In NumPy, a match is signals[key, start_pos - 1 : end_pos]. This fetches them from the table.
print([len(samples) for samples in db.samples(found)])
db.plot(found, "match.png")
