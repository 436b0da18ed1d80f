def covariance(X, C):
    """C becomes the covariance of the columns of X."""
    centred = X - X.mean(axis=0)
    C[:] = centred.T @ centred / (X.shape[0] - 1)
