#include "harness/timer.h"

static size_t byte_offset(const bench_case *work, size_t position)
{
    return ((size_t)work->options->unalign + position) * work->input.element_bytes;
}

unsigned char *bench_case_input(const bench_case *work, size_t position)
{
    unsigned char *buffer = work->shape.in_place ? work->recv_buffer : work->send_buffer;
    return buffer + byte_offset(work, position);
}

unsigned char *bench_case_result(const bench_case *work, size_t position)
{
    return work->recv_buffer + byte_offset(work, position);
}

bench_call bench_case_call(const bench_case *work, size_t position)
{
    return (bench_call){
        .shape = &work->shape,
        .send = bench_case_input(work, position + work->shape.send_start),
        .recv = bench_case_result(work, position + work->shape.recv_start),
        .type = work->data.type,
        .op = work->data.op,
        .scalar = work->data.op == PLAIT_PREMUL_SUM ? &work->scalar : NULL,
        .stream = bench_gpu_stream(),
    };
}
