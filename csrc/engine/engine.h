/* Everything that does arithmetic on a network, written once. Each file in targets/ includes this
 * with its own precision and vector width, so that a sample's whole step is compiled as one piece
 * and a call crosses the table below only once. */
#include "train.h"

const cmlp_engine ENGINE = {
    .isa = ISA,
    .real_bytes = sizeof(real),
    .lanes = LANES,
    .sgd_bytes = sizeof(sgd_state),
    .has_bfloat16 = HAS_PAIRS,
    .activations = activation_table,
    .losses = loss_table,
    .layer_name = layer_name,
    .plan_layer = plan_layer,
    .check = check,
    .transform = transform,
    .evaluate = evaluate,
    .input_gradient = input_gradient,
    .train = train,
    .fit_scalers = fit_scalers,
    .pace = pace,
    .derive_scale = derive_scale,
    .prepare_sgd = prepare_sgd,
    .settle = matrix_settle,
    .read_slot = matrix_read_slot,
    .read_piece = matrix_read_piece,
    .write_parameters = matrix_write,
    .blend = matrix_blend,
    .largest_weight = matrix_largest_weight,
    .largest_of = largest_of,
};
