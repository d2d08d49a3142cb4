// Loads a model from memory, trains it on the samples on standard input, and saves it to memory.
//
//     resume before.cmlp after.cmlp < samples.txt       (a line holds the inputs, then the targets)
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <vector>

#include "cmlp.h"

using Network = std::unique_ptr<cmlp_network, decltype(&cmlp_destroy)>;

static void check(cmlp_status status) {
    if (status != CMLP_OK) throw std::runtime_error(cmlp_message(status));
}

static Network from_bytes(const std::vector<char> &bytes) {
    cmlp_network *net;
    check(cmlp_load_bytes(bytes.data(), bytes.size(), nullptr, &net, nullptr));
    return Network(net, cmlp_destroy);
}

static std::vector<char> to_bytes(const Network &net) {
    std::vector<char> bytes(cmlp_saved_size(net.get()));
    check(cmlp_save_bytes(net.get(), bytes.data(), bytes.size(), nullptr));
    return bytes;
}

// x and y are two views of one table of doubles, whatever the network's precision.
static double train(Network &net, const std::vector<double> &table) {
    const cmlp_config *config = cmlp_get_config(net.get());
    size_t inputs = config->inputs, outputs = config->layers[config->layer_count - 1].units;
    size_t columns = inputs + outputs;
    if (table.empty() || table.size() % columns) throw std::runtime_error("expected whole samples");
    cmlp_data data = {};
    data.x = data.y = cmlp_dense(table.data(), CMLP_FLOAT64, table.size() / columns, columns);
    data.x.columns = inputs;
    data.y.columns = outputs;
    data.y.values = &table[inputs];
    double loss;
    check(cmlp_train(net.get(), nullptr, &data, 1, nullptr, &loss));
    return loss;
}

int main(int argc, char **argv) try {
    if (argc != 3) throw std::runtime_error("usage: resume BEFORE AFTER < SAMPLES");
    std::ifstream before(argv[1], std::ios::binary);
    Network net = from_bytes({std::istreambuf_iterator<char>(before), {}});
    double loss = train(net, {std::istream_iterator<double>(std::cin), {}});
    std::vector<char> bytes = to_bytes(net);
    if (!std::ofstream(argv[2], std::ios::binary).write(bytes.data(), bytes.size()).flush())
        throw std::runtime_error("could not write the model");
    std::cout << "mean loss " << loss << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
