//! What a run makes of trials that do not look like a measurement.
