#pragma once

#include "kernels/device.h"

// Each adds the kernels of one file. All but those for norms, normalizing and positions are
// compiled for the best vector width that the processor has.
namespace troupe::cpu {

void add_attention_kernels(KernelTable& table);
void add_crf_kernels(KernelTable& table);
void add_ctc_kernels(KernelTable& table);
void add_dropout_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_layer_norm_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_multi_head_kernels(KernelTable& table);
void add_norm_kernels(KernelTable& table);
void add_pairwise_dot_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);
void add_position_kernels(KernelTable& table);
void add_row_kernels(KernelTable& table);
void add_softmax_kernels(KernelTable& table);
void add_update_kernels(KernelTable& table);

}  // namespace troupe::cpu
