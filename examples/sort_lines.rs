//! Sorts lines by their bytes, in any memory: `pelton submit --memory 1G sort_lines -- INPUT OUTPUT`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = pelton::init()?;
    let [_, input, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: sort_lines INPUT OUTPUT".into());
    };
    Ok(session.text(input).map(|line| (line, ())).sort_by_key().keys().write_text(output)?)
}
