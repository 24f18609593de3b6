"""The constants of BN254 and BLS12-381. The C++ and CUDA builds generate theirs from these."""

from dataclasses import dataclass
from typing import Literal

from cuzk_nb.errors import InputError

SCALAR_WORDS = 4
"""64-bit words in an element of either scalar field."""

SCALAR_BYTES = 8 * SCALAR_WORDS

MAX_LOG_DOMAIN = 27
"""A proof needs a root of unity of twice the domain's order, and BN254 has none above 2^28."""

SNARKJS_GENERATOR = 5
"""snarkjs takes its roots of unity as powers of 5 on both curves; the bellman family uses 7."""


@dataclass(frozen=True, repr=False, eq=False)
class Curve:
    """y² = x³ + b over F_q, with a subgroup of prime order r and a sextic twist over F_q[i]."""

    name: str
    snarkjs_name: str
    family: Literal["BN", "BLS12"]
    x: int
    """The seed: q and r are the family's polynomials at x."""
    q: int
    r: int
    b: int
    xi: int
    """ξ = xi + i builds the tower F_q¹² = F_q²[w] / (w⁶ - ξ)."""
    twist: Literal["D", "M"]
    """The twist's constant is b / ξ (D) or b · ξ (M)."""
    g1_generator: tuple[int, int]
    g2_generator: tuple[int, int, int, int]
    """The coordinates are in the order x.c0, x.c1, y.c0, y.c1."""

    @property
    def base_words(self) -> int:
        """64-bit words in an element of F_q."""
        return -(-self.q.bit_length() // 64)

    @property
    def tag(self) -> str:
        """The curve's name in C++."""
        return self.name.replace("-", "_").capitalize()

    @property
    def g1(self) -> "Group":
        return Group(self, 1)

    @property
    def g2(self) -> "Group":
        return Group(self, 2)

    def root_of_unity(self, order: int, generator: int = SNARKJS_GENERATOR) -> int:
        """The primitive root of a power-of-two order in F_r that `generator` gives."""
        return pow(generator, (self.r - 1) // order, self.r)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.tag.upper()  # Curves compare by identity, so a pickle names the global.


@dataclass(frozen=True, repr=False)
class Group:
    """G1, on the curve, or G2, on its twist."""

    curve: Curve
    degree: int
    """Elements of F_q in one coordinate: 1 for G1, 2 for G2."""

    @property
    def words(self) -> int:
        """64-bit words in an affine point."""
        return 2 * self.degree * self.curve.base_words

    @property
    def point_bytes(self) -> int:
        return 8 * self.words

    @property
    def limb_products(self) -> int:
        """How many 32-bit products one product of coordinates takes."""
        return 2 * (2 * self.curve.base_words) ** 2 * (1 if self.degree == 1 else 3)

    @property
    def xyzz_bytes(self) -> int:
        """Bytes in a point in XYZZ coordinates, which sums are kept in."""
        return 2 * self.point_bytes

    @property
    def generator(self) -> tuple[int, ...]:
        return self.curve.g1_generator if self.degree == 1 else self.curve.g2_generator

    @property
    def b(self) -> tuple[int, ...]:
        """The constant of y² = x³ + b. In G2 it is the twist's, as c0 and c1."""
        b, xi, q = self.curve.b, self.curve.xi, self.curve.q
        if self.degree == 1:
            return (b,)
        if self.curve.twist == "M":
            return b * xi, b
        over_norm = b * pow(xi * xi + 1, -1, q)
        return over_norm * xi % q, -over_norm % q

    @property
    def cofactor(self) -> int:
        """The number of points on the curve or the twist, divided by r."""
        x = self.curve.x
        if self.curve.family == "BN":
            return 1 if self.degree == 1 else 2 * self.curve.q - self.curve.r
        if self.degree == 1:
            return (x - 1) ** 2 // 3
        return (x**8 - 4 * x**7 + 5 * x**6 - 4 * x**4 + 6 * x**3 - 4 * x**2 - 4 * x + 13) // 9

    @property
    def tag(self) -> str:
        """The group's name in C++."""
        return f"G{self.degree}<{self.curve.tag}>"

    def __repr__(self) -> str:
        return f"{self.curve.name} G{self.degree}"


BN254 = Curve(
    name="bn254",
    snarkjs_name="bn128",
    family="BN",
    x=0x44E992B44A6909F1,
    q=0x30644E72E131A029B85045B68181585D97816A916871CA8D3C208C16D87CFD47,
    r=0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001,
    b=3,
    xi=9,
    twist="D",
    g1_generator=(1, 2),
    g2_generator=(
        0x1800DEEF121F1E76426A00665E5C4479674322D4F75EDADD46DEBD5CD992F6ED,
        0x198E9393920D483A7260BFB731FB5D25F1AA493335A9E71297E485B7AEF312C2,
        0x12C85EA5DB8C6DEB4AAB71808DCB408FE3D1E7690C43D37B4CE6CC0166FA7DAA,
        0x90689D0585FF075EC9E99AD690C3395BC4B313370B38EF355ACDADCD122975B,
    ),
)

BLS12_381 = Curve(
    name="bls12-381",
    snarkjs_name="bls12381",
    family="BLS12",
    x=-0xD201000000010000,
    q=0x1A0111EA397FE69A4B1BA7B6434BACD764774B84F38512BF6730D2A0F6B0F6241EABFFFEB153FFFFB9FEFFFFFFFFAAAB,
    r=0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001,
    b=4,
    xi=1,
    twist="M",
    g1_generator=(
        0x17F1D3A73197D7942695638C4FA9AC0FC3688C4F9774B905A14E3A3F171BAC586C55E83FF97A1AEFFB3AF00ADB22C6BB,
        0x8B3F481E3AAA0F1A09E30ED741D8AE4FCF5E095D5D00AF600DB18CB2C04B3EDD03CC744A2888AE40CAA232946C5E7E1,
    ),
    g2_generator=(
        0x24AA2B2F08F0A91260805272DC51051C6E47AD4FA403B02B4510B647AE3D1770BAC0326A805BBEFD48056C8C121BDB8,
        0x13E02B6052719F607DACD3A088274F65596BD0D09920B61AB5DA61BBDC7F5049334CF11213945D57E5AC7D055D042B7E,
        0xCE5D527727D6E118CC9CDC6DA2E351AADFD9BAA8CBDD3A76D429A695160D12C923AC9CC3BACA289E193548608B82801,
        0x606C4A02EA734CC32ACD2B02BC28B99CB3E287E85A763AF267492AB572E99AB3F370D275CEC1DA1AAA9075FF05F79BE,
    ),
)

CURVES = (BN254, BLS12_381)

_SPELLINGS = {"bn254": BN254, "bn128": BN254, "altbn128": BN254, "bls12381": BLS12_381}


def find_curve(name: object) -> Curve | None:
    """The curve with this name, in our spelling, snarkjs's or Ethereum's."""
    return _SPELLINGS.get(str(name).lower().replace("-", "").replace("_", ""))


def named_curve(name: object) -> Curve:
    if (curve := find_curve(name)) is None:
        raise InputError(f"unknown curve {name!r}: expected bn254 or bls12-381")
    return curve


def scalar_field_curve(r: int) -> Curve:
    """Returns the curve whose group order is r. circom's files name a curve only by its primes."""
    for curve in CURVES:
        if curve.r == r:
            return curve
    raise InputError(f"expected the scalar field of bn254 or bls12-381, but its prime is {r}")
