//! The kernel's symbols, in half the memory that `blazesym` takes for them. Any run with stacks keeps them.

use std::io::BufRead;

#[derive(Default)]
pub(super) struct Kallsyms {
    /// In order.
    addresses: Vec<u64>,
    /// For each, where its name starts.
    starts: Vec<u32>,
    /// Each ends with a space.
    names: String,
}

impl Kallsyms {
    /// Leaves out the symbols whose addresses are hidden. Of several at one address, the first stays.
    pub(super) fn parse(text: impl BufRead) -> Self {
        let (mut all, mut names) = (Vec::new(), String::new());
        for line in text.lines().map_while(Result::ok) {
            let mut words = line.split_ascii_whitespace();
            let address = words.next().and_then(|word| u64::from_str_radix(word, 16).ok());
            // These are the padding before functions, and half of all symbols.
            let name = words.nth(1).filter(|name| !name.starts_with("__pfx_"));
            if let (Some(address @ 1..), Some(name)) = (address, name) {
                all.push((address, names.len() as u32));
                names.extend([name, " "]);
            }
        }
        all.sort_unstable();
        all.dedup_by_key(|(address, _)| *address);
        names.shrink_to_fit();
        let (addresses, starts) = all.into_iter().unzip();
        Self { addresses, starts, names }
    }

    /// The last symbol at or before the address, and how far before.
    pub(super) fn find(&self, address: u64) -> Option<(&str, u64)> {
        let index = self.addresses.partition_point(|start| *start <= address).checked_sub(1)?;
        let name = self.names[self.starts[index] as usize..].split(' ').next()?;
        Some((name, address - self.addresses[index]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_of_the_last_symbol_before_it() {
        let text = "30 t in_module\t[module]\n10 T first\n10 T alias\n0 T hidden\n1c T __pfx_second\n20 T second\nnonsense";
        let symbols = Kallsyms::parse(text.as_bytes());
        let found = [0xf, 0x10, 0x2f, 0x99].map(|address| symbols.find(address));
        assert_eq!(
            found,
            [None, Some(("first", 0)), Some(("second", 0xf)), Some(("in_module", 0x69))]
        );
    }
}
