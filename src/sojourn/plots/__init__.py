"""Pictures of a fit. `menu.Plots` is what users see as `model.plot`."""
