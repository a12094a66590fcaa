//! The languages whose frames prof knows. Each is a folder that implements [`Runtime`].

pub mod go;
mod hotspot;
pub mod python;

use crate::walk::Runtime;

pub(crate) fn all() -> Vec<Box<dyn Runtime>> {
    vec![
        Box::new(go::Go::new()),
        Box::new(hotspot::HotSpot::new()),
        Box::new(python::Python::new()),
    ]
}

/// Has each runtime read these bytes as a process's memory or a file's table.
#[cfg(any(test, fuzzing))]
#[allow(unreachable_pub, reason = "only the fuzzer's build exports it")]
pub fn read_anything(bytes: &[u8]) {
    go::read_anything(bytes);
    hotspot::read_anything(bytes);
    python::read_anything(bytes);
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    /// Most words are addresses within the memory, so that walks go far and meet cycles.
    #[test]
    fn no_memory_makes_a_runtime_panic_or_hang() {
        for seed in 0..1_000 {
            let mut random = SmallRng::seed_from_u64(seed);
            let mut word = || match random.random_range(0..12) {
                0 => random.random(),
                1 => u64::MAX - random.random_range(0..64),
                2..5 => random.random_range(0..12),
                _ => 8 * random.random_range(0..512u64),
            };
            let bytes: Vec<u8> = (0..512).flat_map(|_| word().to_le_bytes()).collect();
            super::read_anything(&bytes);
        }
    }
}
