import numpy as np


def largest_mean_gap(a, b):
    return float(np.abs(a.mean(axis=0) - b.mean(axis=0)).max())
