#include "support.h"

#define PLAIN(inputs, ...) MAKE(test_config, inputs, __VA_ARGS__)
#define AUTOMATIC(inputs, ...) MAKE(default_config, inputs, __VA_ARGS__)
#define MAKE(config, inputs, ...) \
    config(inputs, (cmlp_layer[]){__VA_ARGS__}, COUNT(((cmlp_layer[]){__VA_ARGS__})))

/* Lines of 97 are wide enough to lag on every instruction set. With momentum, a first layer of
 * 97 x 65 is large enough to defer its updates, and a hidden one of 65 x 97 to be swept. */
static cmlp_config shape_of(size_t index) {
    const cmlp_layer dropped = {.units = 17, .activation = "tanh", .dropout = 0.25};
    switch (index) {
    case LAGGING:
    case NESTEROV:
    case CLIPPED_ADAM: return PLAIN(7, DENSE(12, "relu"), DENSE(97, "relu"), DENSE(3, "softmax"));
    case STANDARDISED:
    case WINDOWED:
    case DECAYING_ADAM: return PLAIN(9, dropped, DENSE(2, "linear"));
    case EXTENDED: return PLAIN(4, DENSE(5, "softsign"), DENSE(2, "sigmoid"));
    case LOGISTIC: return PLAIN(33, DENSE(1, "sigmoid"));
    case LARGE_PLAIN: return PLAIN(97, DENSE(65, "relu"), DENSE(97, "relu"), DENSE(2, "softmax"));
    case LARGE_SCALED: return PLAIN(97, DENSE(65, "relu"), DENSE(2, "linear"));
    case REPLAYING:
    case DEFAULTS: return AUTOMATIC(7, DENSE(16, "relu"), DENSE(3, "linear"));
    case LARGE_DEFAULTS:
        return AUTOMATIC(161, DENSE(79, "relu"), DENSE(141, "relu"), DENSE(3, "linear"));
    case LARGE_WITH_MOMENTUM:
        return AUTOMATIC(97, DENSE(65, "relu"), DENSE(97, "relu"), DENSE(2, "softmax"));
    case STEADY_WITH_GAPS: return AUTOMATIC(13, DENSE(97, "relu"), dropped, DENSE(1, "exp"));
    case IMAGES:
        return AUTOMATIC(5 * 4 * 3, CONV(5, "relu", {2, 3}), MAX_POOL(2, 2), DENSE(3, "linear"));
    case USERS_LAYER: return AUTOMATIC(6, DENSE(9, "tanh"), MIX(0), DENSE(3, "linear"));
    case REPLAYING_ADAM: return AUTOMATIC(6, dropped, DENSE(3, "softmax"));
    case LARGE_REPLAYING: return AUTOMATIC(97, DENSE(65, "relu"), DENSE(2, "sigmoid"));
    case KALMAN: return AUTOMATIC(7, DENSE(65, "relu"), dropped, DENSE(2, "linear"));
    case WIDE_KALMAN: return AUTOMATIC(131, DENSE(5, "relu"), DENSE(3, "softmax"));
    default: return AUTOMATIC(33, DENSE(35, "silu"), DENSE(3, "softmax"));
    }
}

cmlp_config scenario(size_t index) {
    cmlp_config c = shape_of(index);
    switch (index) {
    case LAGGING: c.learning_rate = 0.01; break;
    case NESTEROV: c.learning_rate = 0.01, c.weight_decay = 0.01, c.nesterov = true; break;
    case CLIPPED_ADAM: c.optimizer = "adam", c.clip_norm = 0.5, c.scale = CMLP_SCALE_MAXABS; break;
    case STANDARDISED: c.scale = CMLP_SCALE_STANDARD, c.scale_targets = true; break;
    case WINDOWED:
        c.learning_rate = 0.01, c.momentum = 0, c.scale = CMLP_SCALE_MINMAX, c.scale_window = 10;
        break;
    case DECAYING_ADAM: c.optimizer = "adam", c.weight_decay = 0.1; break;
    case EXTENDED: c.loss = "quartic", c.optimizer = "heavy_ball"; break;
    case LOGISTIC: c.scale = CMLP_SCALE_MAXABS; break;
    case LARGE_PLAIN: c.learning_rate = 0.002; break;
    case LARGE_SCALED:
        c.learning_rate = 0.001, c.scale = CMLP_SCALE_STANDARD, c.scale_targets = true;
        break;
    case LARGE_WITH_MOMENTUM: c.momentum = 0.9, c.weight_decay = 0.01; break;
    case STEADY_WITH_GAPS: c.momentum = 0.5, c.steady = c.missing = true; break;
    case IMAGES: c.height = 5, c.width = 4; break;
    case USERS_LAYER: c.optimizer = "adam"; break;
    case ROUNDED_WITH_DECAY: c.bfloat16 = dtype == CMLP_FLOAT32, c.weight_decay = 0.01; break;
    case REPLAYING: c.replay = 3, c.replay_window = 7; break;
    case REPLAYING_ADAM: c.optimizer = "adam", c.replay = 2, c.replay_window = 5; break;
    case LARGE_REPLAYING: c.momentum = 0.9, c.replay = 1, c.replay_window = 4; break;
    case KALMAN: c.optimizer = "kalman", c.delay = 3; break;
    case WIDE_KALMAN: c.optimizer = "kalman", c.memory = 500; break;
    }
    describe("scenario %zu", index);
    return c;
}

bool takes_sparse(const cmlp_config *config) {
    return !config->height && config->scale != CMLP_SCALE_MINMAX &&
           config->scale != CMLP_SCALE_STANDARD;
}

bool is_kalman(const cmlp_config *config) { return !strcmp(config->optimizer, "kalman"); }

cmlp_matrix random_weights(const cmlp_config *config, size_t rows) {
    const cmlp_matrix weights = random_matrix(rows, 1, 1);
    for (size_t i = 0; is_kalman(config) && i < rows; i++)
        set(weights.values, i, fabs(get(weights.values, i)));
    return weights;
}
