/* Everything that does arithmetic on a network, written once. Each file in targets/ includes this
 * with its own precision and vector width, so that a sample's whole step is compiled as one piece
 * and a call crosses the table below only once. */
#include "infer.h"
#include "train.h"

const cmlp_engine ENGINE = {
    .isa = ISA,
    .real_bytes = sizeof(real),
    .lanes = LANES,
    .sgd_bytes = sizeof(sgd_coefficients),
    .activations = activation_table,
    .losses = loss_table,
    .check = check,
    .transform = transform,
    .evaluate = evaluate,
    .input_gradient = input_gradient,
    .train = train,
    .fit_scalers = fit_scalers,
    .derive_scale = derive_scale,
    .settle = settle,
    .prepare_sgd = prepare_sgd,
    .read_slot = read_slot,
    .write_parameters = write_parameters,
    .largest_in_slot = largest_in_slot,
};
