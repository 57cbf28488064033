"""Questions to a fitted jump process: predictions, posteriors and checks of fit."""
