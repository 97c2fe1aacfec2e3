#pragma once

#include "kernels/device.h"

// Each adds the kernels of one file.
namespace troupe::cuda {

void add_attention_kernels(KernelTable& table);
void add_crf_kernels(KernelTable& table);
void add_ctc_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_layer_norm_kernels(KernelTable& table);
void add_multi_head_kernels(KernelTable& table);
void add_norm_kernels(KernelTable& table);
void add_pairwise_dot_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);
void add_position_kernels(KernelTable& table);
void add_row_kernels(KernelTable& table);
void add_rowwise_kernels(KernelTable& table);
void add_scatter_kernels(KernelTable& table);
void add_update_kernels(KernelTable& table);

}  // namespace troupe::cuda
