"""A function for each row of reports/libraries.md. Its name starts with the library's, and its body is the glue."""

# ruff: noqa: E731
from operator import attrgetter

import torch
import torch.nn.functional as F
from fla.modules import activations as fla_activations
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.norm import fused_norm_gate, l2norm, layernorm, layernorm_gated
from liger_kernel import ops as liger
from torchao.float8 import float8_scaling_utils
from torchao.float8.config import ScalingGranularity
from torchao.kernel import blockwise_quantization
from torchao.prototype.blockwise_fp8_training import kernels as blockwise_training
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor

from normcheck import Kernel, formula, kernel


def liger_layer_norm() -> Kernel:
    return kernel(lambda x, gamma, beta, eps: liger.LigerLayerNormFunction.apply(x, gamma, beta, eps), "layer_norm")


def liger_rms_norm() -> Kernel:
    run = lambda x, gamma, eps: liger.LigerRMSNormFunction.apply(x, gamma, eps)
    return kernel(run, "rms_norm", contract="llama", overwrites="dy")


def liger_gemma_rms_norm() -> Kernel:
    run = lambda x, gamma, eps: liger.LigerRMSNormFunction.apply(x, gamma, eps, 1.0, "gemma", False)
    return kernel(run, "rms_norm", contract="gemma", options="zero_centered=true")


def liger_fused_add_rms_norm() -> Kernel:
    run = lambda x, residual, gamma, eps: liger.LigerFusedAddRMSNormFunction.apply(x, residual, gamma, eps)
    return kernel(run, "rms_norm", contract="llama")


def liger_group_norm() -> Kernel:
    norm = liger.LigerGroupNormFunction.apply
    return kernel(lambda x, gamma, beta, groups, eps: norm(x, gamma, beta, len(gamma), groups, eps), "group_norm")


def liger_modulated_rms_norm() -> Kernel:
    run = lambda x, scale, shift, eps: liger.LigerModulatedRMSNormFunction.apply(x, None, scale, shift, eps)
    return kernel(run, "modulated_norm", options="norm=rms_norm", overwrites="dy")


def liger_poly_norm() -> Kernel:
    norm = lambda h: h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)
    poly = lambda h, w: w[0] * norm(h * h * h) + w[1] * norm(h * h) + w[2] * norm(h)
    op = formula(lambda x, w, b: (poly(x.float(), w) + b).to(x.dtype), x="rows cols", w="3", b="", name="poly_norm")
    return kernel(lambda x, w, b: liger.LigerPolyNormFunction.apply(x, w, b), op, overwrites="dy")


def liger_swiglu() -> Kernel:
    op = formula(lambda a, b: F.silu(a) * b, a="rows cols", b="rows cols", name="swiglu")
    return kernel(lambda a, b: liger.LigerSiLUMulFunction.apply(a, b), op, overwrites="a,b")


def liger_geglu() -> Kernel:
    run = lambda gate, up: liger.LigerGELUMulFunction.apply(gate, up)
    return kernel(run, "glu", options="activation=gelu_tanh", overwrites="gate,up")


def liger_relu_squared() -> Kernel:
    op = formula(lambda x: F.relu(x) ** 2, x="rows cols", name="relu_squared")
    return kernel(lambda x: liger.LigerReLUSquaredFunction.apply(x), op)


def liger_softmax() -> Kernel:
    return kernel(lambda x: liger.LigerSoftmaxFunction.apply(x), "softmax")


def liger_rope() -> Kernel:
    turn = lambda h, cos, sin: torch.cat([h[0] * cos - h[1] * sin, h[1] * cos + h[0] * sin], -1)
    rope = lambda q, k, t: tuple(turn(x.chunk(2, -1), t[0], t[1]) for x in (q, k))
    op = formula(rope, q="1 3 tokens 2*half", k="1 2 tokens 2*half", t="2 tokens half: uniform(-1, 1), constant")
    run = lambda q, k, t: liger.LigerRopeFunction.apply(q, k, *t.repeat(1, 1, 2))
    return kernel(run, op, overwrites="q,k,dy0,dy1")


def liger_cross_entropy() -> Kernel:
    op = formula(lambda x, t: F.cross_entropy(x, t), x="rows cols", t="rows: index(cols)", name="loss")
    return kernel(lambda x, t: liger.LigerCrossEntropyFunction.apply(x, t, None)[0], op, overwrites="x")


def liger_cross_entropy_with_options() -> Kernel:
    loss = lambda *arguments: liger.LigerCrossEntropyFunction.apply(*arguments)[0]
    run = lambda logits, target, reduction, label_smoothing, softcap, z_loss: loss(
        logits, target, None, -100, z_loss, label_smoothing, reduction, softcap or None
    )
    return kernel(run, "cross_entropy", supports="ignore_index", overwrites="logits", contract="eager")


def liger_kl_div() -> Kernel:
    kl = lambda x, p: F.kl_div(x.float(), p.float(), reduction="batchmean")
    op = formula(kl, x="rows cols", p="rows cols: uniform(0.001, 1), constant", name="kl_div")
    return kernel(lambda x, p: liger.LigerKLDivLossFunction.apply(x, p), op)


def liger_total_variation() -> Kernel:
    distance = lambda p, q: (0.5 * (p - q).abs()).sum().float() / p.shape[0]
    op = formula(distance, p="rows cols", q="rows cols: constant", name="total_variation")
    return kernel(lambda p, q: liger.LigerTVDLossFunction.apply(p, q), op)


def fla_layer_norm() -> Kernel:
    run = lambda x, gamma, beta, eps: layernorm.layer_norm(x, gamma, beta, eps=eps)
    return kernel(run, "layer_norm", where="cols<=16384")


def fla_fused_add_rms_norm() -> Kernel:
    norm = lambda h, w: ((h.to(w.dtype) * (h.pow(2).mean(-1, True) + 1e-5).rsqrt() * w).to(w.dtype), h.to(w.dtype))
    op = formula(lambda x, r, w: norm(x.float() + r, w), x="rows cols", r="rows cols", w="cols", name="add_norm")
    return kernel(lambda x, r, w: layernorm.rms_norm(x, w, None, r, 1e-5, prenorm=True), op, where="cols<=16384")


def fla_f32_residual_rms_norm() -> Kernel:
    run = lambda x, residual, gamma, eps: layernorm.rms_norm(x, gamma, None, residual, eps, True, True)
    return kernel(run, "rms_norm", where="cols<=16384", types="residual=f32")


def fla_gated_rms_norm() -> Kernel:
    run = lambda x, gate, gamma, eps: fused_norm_gate.rms_norm_gated(x, gate, gamma, None, eps=eps)
    return kernel(run, "gated_rms_norm")


def fla_mamba_rms_norm() -> Kernel:
    run = lambda x, gate, gamma, eps: layernorm_gated.rmsnorm_fn(x, gamma, None, gate, eps, norm_before_gate=False)
    return kernel(run, "gated_rms_norm", options="gated=before")


def fla_l2_norm() -> Kernel:
    return kernel(lambda x, eps: l2norm.l2norm(x, eps), "l2_norm", contract="eager")  # dx comes from the stored y


def fla_swiglu() -> Kernel:
    return kernel(lambda gate, up: fla_activations.swiglu(gate, up), "glu")


def fla_swish() -> Kernel:
    return kernel(lambda x: fla_activations.swish(x), formula(lambda x: F.silu(x), x="rows cols", name="swish"))


def fla_sigmoid() -> Kernel:
    return kernel(lambda x: fla_activations.sigmoid(x), formula(lambda x: x.sigmoid(), x="rows cols", name="sigmoid"))


def fla_log_sigmoid() -> Kernel:
    op = formula(lambda x: F.logsigmoid(x), x="rows cols", name="log_sigmoid")
    return kernel(lambda x: fla_activations.logsigmoid(x), op)


def fla_cross_entropy() -> Kernel:
    run = lambda logits, target, label_smoothing: cross_entropy_loss(logits, target, label_smoothing)[0]
    return kernel(run, "cross_entropy", options="reduction=none", types="loss=f32", supports="ignore_index")


def torchao_act_quant() -> Kernel:
    run = lambda x: blockwise_quantization.fp8_blockwise_act_quant(x)
    return kernel(run, "quantize", options="scaling=per_group,scale_rule=plain", where="cols%128==0")


def torchao_weight_quant() -> Kernel:
    run = lambda x: blockwise_quantization.fp8_blockwise_weight_quant(x)
    return kernel(run, "quantize", options="scaling=per_block,scale_rule=plain", where="rows%128==0,cols%128==0")


def torchao_training_act_quant() -> Kernel:
    run = lambda x: blockwise_training.triton_fp8_blockwise_act_quant_lhs(x)
    return kernel(run, "quantize", options="scaling=per_group,scale_rule=torchao", where="cols%128==0")


def torchao_training_weight_quant() -> Kernel:
    run = lambda x: blockwise_training.triton_fp8_blockwise_weight_quant_rhs(x)
    return kernel(run, "quantize", options="scaling=per_block,scale_rule=torchao", where="rows%128==0,cols%128==0")


def torchao_rowwise_cast() -> Kernel:
    by_rows = {"scaling_granularity": ScalingGranularity.AXISWISE, "axiswise_dim": -1}
    cast = lambda x: float8_scaling_utils.hp_tensor_to_float8_dynamic(x, torch.float8_e4m3fn, None, **by_rows)
    run = lambda x: attrgetter("_data", "_scale")(cast(x))
    return kernel(run, "quantize", options="scaling=per_row,scale_rule=torchao,reciprocal=true")


def torchao_mxfp8() -> Kernel:
    run = lambda x: mx_tensor.to_mx(x, torch.float8_e4m3fn, 32)[::-1]
    return kernel(run, "quantize", options="scaling=mx_floor,scale_rule=torchao", where="cols%32==0")


def torchao_mxfp4() -> Kernel:
    run = lambda x: mx_tensor.to_mx(x, torch.float4_e2m1fn_x2, 32)[::-1]
    return kernel(run, "quantize", options="scaling=mx_floor,scale_rule=torchao,y_type=e2m1x2", where="cols%32==0")


def torchao_nvfp4() -> Kernel:
    cast = lambda x, whole: (*nvfp4_tensor.nvfp4_quantize(x, 16, whole)[::-1], whole)
    run = lambda x: cast(x, nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max()))
    return kernel(run, "quantize", options="scaling=nvfp4,scale_rule=torchao,y_type=e2m1x2", where="cols%16==0")
