// One optimiser step on every parameter: Adam, or SGD when the moments are absent. A thread has one octet.
#include "matrix.cuh"

struct Arguments {
    Matrix weights, gradients, working_copy, mean, variance;
    float learning_rate, weight_decay, beta1, beta2, epsilon, padding;
};

KERNEL(update, 4) {
    const u32 column = (blockIdx.x * THREADS + threadIdx.x) * 8;
    if (column >= args.weights.columns) return;
    Octet weights = args.weights.load<4>(0, column), direction = args.gradients.load<4>(0, column);
    for (u32 part = 1; part < args.gradients.fixed_rows; part++) direction += args.gradients.load<4>(part, column);
    float rate = args.learning_rate;
    const bool is_adam = args.mean.data;
    Octet mean = {}, variance = {};
    if (is_adam) mean = args.mean.load<4>(0, column), variance = args.variance.load<4>(0, column);
    FOR_OCTET(i) direction[i] += args.weight_decay * weights[i];
    if (is_adam) {
        rate *= frame.header.mean_correction;
        FOR_OCTET(i) {
            mean[i] = args.beta1 * mean[i] + (1 - args.beta1) * direction[i];
            variance[i] = args.beta2 * variance[i] + (1 - args.beta2) * direction[i] * direction[i];
            direction[i] = mean[i] / (sqrtf(variance[i]) * frame.header.deviation_correction + args.epsilon);
        }
        args.mean.store<4>(0, column, mean);
        args.variance.store<4>(0, column, variance);
    }
    FOR_OCTET(i) weights[i] -= rate * direction[i];
    args.weights.store<4>(0, column, weights);
    if (args.working_copy.data) args.working_copy.store(0, column, weights);
}
