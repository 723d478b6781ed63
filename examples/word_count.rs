//! Counts words: `pelton submit word_count -- INPUT OUTPUT`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pelton::init()?;
    let [_, input, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: word_count INPUT OUTPUT".into());
    };
    let counts = session
        .text(input)
        .flat_map(|line| Vec::from_iter(line.split_ascii_whitespace().map(String::from)))
        .map(|word| (word, 1_u64))
        .reduce_by_key(|a, b| a + b);
    Ok(counts.write_text(output)?)
}
