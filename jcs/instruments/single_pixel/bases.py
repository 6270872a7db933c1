"""Walsh and cosine waves."""
import numpy as np
def walsh(size):
    import scipy.linalg
    h = scipy.linalg.hadamard(size)
    return (h[np.argsort((np.diff(h) != 0).sum(1))] / size**0.5).astype(np.float32)
