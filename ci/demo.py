"""Set up, then train beside scikit-learn on generated and on real data."""

from environment import project_python, run, use_best_blas_kernels

if __name__ == "__main__":
    use_best_blas_kernels()
    run(project_python(), "-m", "bench.demo")
