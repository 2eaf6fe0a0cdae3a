"""The scikit-learn estimators, a module each."""
