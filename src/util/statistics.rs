//! Statistics that several modules share.

/// The two middle values, lower first, which are the same value if their count is odd. Zeros if there are none.
pub fn middle(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [values.len().saturating_sub(1) / 2, values.len() / 2].map(|at| values.get(at).copied().unwrap_or(0.0))
}

/// The lower median, so it is always one of the values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    middle(values)[0]
}
