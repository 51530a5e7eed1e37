"""Steps after the predictor: entity effects, calibration and the decision rule."""
