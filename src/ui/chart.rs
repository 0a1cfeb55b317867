//! Charts as SVG paths. Each value takes 10 units of width, and the height is 100. The page
//! stretches the paths to fit, and writes the labels beside them as text.

use std::fmt::Write;

const VALUE_WIDTH: usize = 10;

/// A round value for a chart's upper edge: the least of 1, 2 and 5 times a power of ten that no
/// value exceeds.
pub fn scale(values: impl IntoIterator<Item = f64>) -> f64 {
    let most = values.into_iter().fold(0.0, f64::max);
    if most <= 0.0 {
        return 1.0;
    }
    let power = 10_f64.powf(most.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|top| *top >= most)
        .unwrap_or(10.0 * power)
}

pub fn width(values: usize) -> usize {
    values * VALUE_WIDTH
}

/// A bar for each value. A value above 0 always gets a bar that is high enough to see.
pub fn bars(values: &[f64], top: f64) -> String {
    let mut path = String::new();
    for (index, value) in values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
        let height = (value / top * 100.0).max(2.0);
        _ = write!(path, "M{} 100v-{height:.1}h8V100z", index * VALUE_WIDTH + 1);
    }
    path
}

/// A line through the values. It is broken where a value is missing, and a value that stands alone
/// is a dot.
pub fn line(values: &[Option<f64>], top: f64) -> String {
    let mut path = String::new();
    let mut is_drawing = false;
    for (index, value) in values.iter().enumerate() {
        if let Some(value) = value {
            let command = if is_drawing { 'L' } else { 'M' };
            let (x, y) = (index * VALUE_WIDTH + VALUE_WIDTH / 2, 100.0 - value / top * 100.0);
            _ = write!(path, "{command}{x} {y:.1}h0");
        }
        is_drawing = value.is_some();
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_drawn_against_a_round_top() {
        assert_eq!([0.0, 1.0, 3.0, 51.0].map(|most| scale([most])), [1.0, 1.0, 5.0, 100.0]);
        assert_eq!(bars(&[0.0, 5.0, 0.01], 10.0), "M11 100v-50.0h8V100zM21 100v-2.0h8V100z");
        let values = [Some(1.0), Some(2.0), None, Some(0.0)];
        assert_eq!(line(&values, 2.0), "M5 50.0h0L15 0.0h0M35 100.0h0");
    }
}
