"""How the time of a pooled network's kernel grows with the side of its images."""

import time

import cntk_lib as ck

SIDES = (28, 32, 36, 38, 40, 44, 48, 56, 64)
POINTS = 8


def main():
    block = ck.Conv((3, 3), "same", 2**0.5), ck.Relu()
    net = ck.Network(*block * 2, ck.AvgPool((2, 2)), *block * 2, ck.GlobalAvgPool(), ck.Dense())
    print("| Side | ms for an entry | ns for a pair of pixels |\n|--:|--:|--:|")
    for side in SIDES:
        x, y = ck.data.uniform_cube(2 * POINTS, (1, side, side)).split(POINTS)
        net.ntk(x[:1], y[:1], fused=True)  # compiles
        start = time.perf_counter()
        net.ntk(x, y)
        each = (time.perf_counter() - start) / POINTS**2
        print(f"| {side} | {each * 1e3:.1f} | {each * 1e9 / side**4:.1f} |", flush=True)


if __name__ == "__main__":
    main()
