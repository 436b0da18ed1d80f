"""Which pictures each public object has, and the data behind them. `polyc.viz` does the drawing."""
