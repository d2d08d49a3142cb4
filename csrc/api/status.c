#include "../cmlp.h"

/* An array of its own, which a linker can drop. Plain literals would share a section with those
 * that every program needs, and cost it 5 KB. */
#define TEXT_OF(literal) ((const char[]){literal})

static const char *const messages[] = {
    [CMLP_OK] = TEXT_OF("no error"),
    [CMLP_OUT_OF_MEMORY] = TEXT_OF("out of memory"),
    [CMLP_INTERRUPTED] = TEXT_OF("interrupted"),
    [CMLP_DIVERGED] = TEXT_OF("training diverged, and this update was not applied"),
    [CMLP_OVERFLOW] = TEXT_OF("the arithmetic overflowed: the inputs or the weights are too large"),
    [CMLP_BAD_ARGUMENT] = TEXT_OF("an argument is NULL or out of range"),
    [CMLP_NOT_PROBABILITIES] =
        TEXT_OF("expected a softmax or sigmoid output, which gives probabilities"),

    [CMLP_WRONG_DERIVATIVE] = TEXT_OF("expected the derivative that finite differences give"),
    [CMLP_COUPLED_UNITS] =
        TEXT_OF("expected an activation to treat each unit alone: make it a layer"),
    [CMLP_RESULT_NOT_FINITE] =
        TEXT_OF("expected the function to write a finite number for each result"),
    [CMLP_WROTE_TOO_MUCH] =
        TEXT_OF("the function wrote past its array, as it would with the wrong dtype"),
    [CMLP_GRADIENT_OVERWRITTEN] =
        TEXT_OF("expected backward to add to the gradient, and not overwrite it"),

    [CMLP_BAD_SIZES] = TEXT_OF("expected at least two sizes (inputs and outputs), each at least 1"),
    [CMLP_TOO_LARGE] = TEXT_OF(
        "a network may have at most 1024 layers, 2^28 units in a layer and 2^31 parameters"),
    [CMLP_BAD_DTYPE] =
        TEXT_OF("expected a dtype of float32 or, if this build has it, float64; bfloat16 "
                "needs float32, and typed results the network's own dtype"),
    [CMLP_BAD_ISA] = TEXT_OF("expected CMLP_ISA to be baseline, avx2 or avx512"),
    [CMLP_BAD_ACTIVATION] = TEXT_OF(
        "expected a built-in activation or an extension; softmax and exp are for the output only"),
    [CMLP_BAD_SOFTMAX] = TEXT_OF(
        "a softmax needs at least two outputs, as one would always be 1; use a sigmoid output"),
    [CMLP_BAD_LOSS] = TEXT_OF("expected a built-in loss or an extension"),
    [CMLP_UNSUITED_LOSS] = TEXT_OF(
        "the loss does not suit the output: cross_entropy needs softmax or sigmoid, poisson needs "
        "exp, as gamma does, and softmax takes only cross_entropy or squared_error"),
    [CMLP_BAD_LOSS_PARAMETERS] = TEXT_OF(
        "expected a quantile from 0 to 1, for all outputs or for each, and none for other losses"),
    [CMLP_BAD_OPTIMIZER] =
        TEXT_OF("expected an extension, or a built-in optimizer with settings in range"),
    [CMLP_BAD_RATE] = TEXT_OF("expected a learning rate, or a multiplier of it, from 0 to 1e6"),
    [CMLP_BAD_MOMENTUM] =
        TEXT_OF("expected a momentum from 0 to 0.999999, and above 0 for nesterov"),
    [CMLP_BAD_ADAM] =
        TEXT_OF("expected beta1 and beta2 from 0 to 0.999999, and epsilon from 1e-18 to 1e6"),
    [CMLP_BAD_KALMAN] = TEXT_OF("expected a memory of at least 1, and a delay of at most 1e6"),
    [CMLP_UNSUITED_KALMAN] =
        TEXT_OF("Kalman needs the curvature of a built-in loss, so it takes no loss "
                "or gradient of your own; "
                "it keeps covariances for dense layers only; and its prior and its "
                "step's own bound stand in "
                "for weight_decay and clip_norm"),
    [CMLP_NEEDS_KALMAN] =
        TEXT_OF("expected the Kalman optimizer and, for an interval, a linear output"),
    [CMLP_BAD_DECAY] =
        TEXT_OF("expected a weight_decay from 0 to 1e6, too small to overflow on any weight"),
    [CMLP_BAD_DROPOUT] =
        TEXT_OF("expected a dropout of at least 0 and below 1, on hidden layers only"),
    [CMLP_BAD_CLIP] = TEXT_OF("expected a positive, finite clip_norm"),
    [CMLP_BAD_INIT] = TEXT_OF("expected init to be fan_in, glorot or he"),
    [CMLP_BAD_SCALE] = TEXT_OF("expected scale to be auto, minmax, maxabs or standard"),
    [CMLP_BAD_SCALE_TARGETS] = TEXT_OF("scale_targets needs a linear output"),
    [CMLP_BAD_REPLAY] =
        TEXT_OF("expected a replay of at most 2**20, and a replay_window of at most 2**40 "
                "only together with a replay"),
    [CMLP_BAD_SCALE_WINDOW] =
        TEXT_OF("expected a scale_window of at least 2, together with a scaler"),
    [CMLP_BAD_EXTENSION] = TEXT_OF(
        "expected each extension to have the network's dtype, the functions of one kind, at most 8 "
        "slots, and a name of 1 to 31 bytes that no other extension has, nor any built-in in use"),
    [CMLP_BAD_LAYER] =
        TEXT_OF("expected each layer to be of a known kind, to have a kernel that fits its "
                "input and a stride of 1 with same padding, and the last to be dense"),
    [CMLP_NEEDS_DENSE] =
        TEXT_OF("sparse input needs a dense first layer, and grow needs a flat input and "
                "a dense first layer to add inputs"),
    [CMLP_UNLIKE_NETWORKS] =
        TEXT_OF("expected networks with the same layers, activations and dtype"),

    [CMLP_NO_ROWS] = TEXT_OF("expected at least one sample"),
    [CMLP_X_SHAPE] = TEXT_OF("expected x to have one column per input"),
    [CMLP_Y_SHAPE] =
        TEXT_OF("expected y to have one row per sample, of one value per output or, for "
                "softmax, one class index"),
    [CMLP_WEIGHT_SHAPE] =
        TEXT_OF("expected sample_weight to have one row per sample, of one value or, "
                "except for softmax, one per output"),
    [CMLP_BAD_SPARSE] =
        TEXT_OF("the sparse input is malformed: expected row boundaries that rise within "
                "the stored values, and indices below the number of inputs"),
    [CMLP_SPARSE_SHIFT] =
        TEXT_OF("sparse input would become dense under the minmax or standard scale, "
                "which shift it; use maxabs"),
    [CMLP_X_NOT_FINITE] =
        TEXT_OF("expected x to be finite in the network's dtype: drop or fill in NaN and "
                "infinity, or use missing=True for NaN"),
    [CMLP_Y_NOT_FINITE] =
        TEXT_OF("expected y to be finite in the network's dtype: drop NaN and infinity, "
                "or fill them in and give them a sample_weight of 0"),
    [CMLP_WEIGHT_NOT_FINITE] =
        TEXT_OF("expected sample_weight to be finite in the network's dtype"),
    [CMLP_PARAMETER_NOT_FINITE] =
        TEXT_OF("expected the parameters to be finite in the network's dtype, "
                "also when multiplied by the weight_decay"),
    [CMLP_BAD_CLASS] = TEXT_OF(
        "expected a class index: a whole number from 0 to one less than the number of outputs"),
    [CMLP_BAD_PROBABILITY] =
        TEXT_OF("expected cross-entropy targets in [0, 1]: turn -1/+1 labels into 0/1"),
    [CMLP_BAD_DISTRIBUTION] =
        TEXT_OF("expected each row of softmax targets to sum to 1: for several "
                "labels at once, use a sigmoid output"),
    [CMLP_UNKNOWN_CENTRE] =
        TEXT_OF("expected no unknown value before any training: assigned parameters do not say "
                "what one stands for. Use copy_from, or scale=None to make it 0"),
    [CMLP_NEGATIVE_WEIGHT] = TEXT_OF("expected no negative sample_weight under Kalman"),
    [CMLP_NEGATIVE_COUNT] = TEXT_OF("expected Poisson and gamma targets of at least 0"),

    [CMLP_NOT_A_MODEL] = TEXT_OF("not a cmlp model"),
    [CMLP_NEWER_FORMAT] = TEXT_OF("the model was saved in a newer format: upgrade cmlp"),
    [CMLP_TRUNCATED] = TEXT_OF("the model is truncated"),
    [CMLP_CORRUPT] = TEXT_OF("the model is corrupt: it was altered or damaged after it was saved"),
    [CMLP_MISSING_EXTENSION] = TEXT_OF("the model uses an extension that was not given"),
    [CMLP_IO_ERROR] = TEXT_OF("the file could not be read or written"),
    [CMLP_BUFFER_TOO_SMALL] =
        TEXT_OF("the buffer is too small for the model: see cmlp_largest_saved_size"),
};

const char *cmlp_message(cmlp_status status) {
    return (size_t)status < sizeof messages / sizeof *messages ? messages[status]
                                                               : "unknown status";
}
