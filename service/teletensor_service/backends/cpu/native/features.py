"""Arm's optional instructions, which LLVM leaves out when it lists the host's features."""

from llvmlite import ir

from .target import CPU_FEATURES


def enable_feature(builder: ir.IRBuilder, feature: str) -> None:
    """For the function being built. Else LLVM aborts on a processor that it does not know."""
    features = ",".join(filter(None, [CPU_FEATURES, feature]))
    # llvmlite's own `add` refuses this attribute.
    set.add(builder.function.attributes, f'"target-features"="{features}"')
