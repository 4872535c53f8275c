/// A call makes some hundreds of small allocations, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolward_sandbox::run_if_helper().unwrap_or_else(toolward::cli::run)
}
