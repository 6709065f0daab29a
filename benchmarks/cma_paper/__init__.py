"""The CMA paper's Tables 1 to 4 on PhysioNet 2019: python -m benchmarks.cma_paper"""
