/* Everything that does arithmetic on a network, written once. Each file in targets/ includes this
 * with its own precision and vector width, so that a sample's whole step is compiled as one piece
 * and a call crosses the table below only once. */
#include "train.h"

const cmlp_engine ENGINE = {
    .isa = ISA,
    .has_bfloat16 = HAS_PAIRS,
    .matrices = &own_matrix_kernels,
    .activations = activation_table,
    .losses = loss_table,
    .optimizers = list_optimizers,
    .layer_name = name_of_kind,
    .plan_layer = plan_by_kind,
    .reserve_all = reserve_for_usage,
    .check = check_data,
    .transform = transform_rows,
    .evaluate = evaluate_rows,
    .input_gradient = find_input_gradients,
    .uncertainty = HAS_KALMAN ? find_uncertainty : NULL,
    .train = train_on_rows,
    .fit_scalers = fit_scalers_to_rows,
    .poll = poll_caller,
    .derive_scale = derive_named_scale,
};
