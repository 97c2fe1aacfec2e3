// Defines an op, and uses it to find the point whose distances to four others have the least sum.

#include <troupe/troupe.h>

#include <cmath>
#include <iostream>

namespace {

using troupe::Index;

/// The Euclidean distance between two rows.
struct Distance {
  static Index infer(const std::vector<Index>& widths) {
    if (widths.size() != 2 || widths[0] != widths[1]) {
      throw std::invalid_argument("it takes two operands of one width");
    }
    return 1;
  }

  template <class T>
  static void forward(const troupe::ForwardCall<T>& call) {
    for (Index row = 0; row < call.out.rows; ++row) {
      T squares = 0;
      for (Index column = 0; column < call.in[0].width; ++column) {
        const T gap = call.in[0](row, column) - call.in[1](row, column);
        squares += gap * gap;
      }
      call.out(row, 0) = std::sqrt(squares);
    }
  }

  template <class T>
  static void backward(const troupe::BackwardCall<T>& call) {
    for (Index row = 0; row < call.out.rows; ++row) {
      if (call.out(row, 0) == 0) continue;
      for (Index column = 0; column < call.in[0].width; ++column) {
        const T gap = call.in[0](row, column) - call.in[1](row, column);
        call.d_in[0](row, column) = call.d_out(row, 0) * gap / call.out(row, 0);
        call.d_in[1](row, column) = -call.d_in[0](row, column);
      }
    }
  }
};

}  // namespace

int main() try {
  const troupe::CustomOp distance("distance", Distance());
  const std::vector<std::vector<double>> towns{{0, 0}, {4, 0}, {6, 6}, {0, 4}};

  troupe::Model model;
  const troupe::Parameter depot = model.vector("depot", 2);
  troupe::Trainer trainer(model, troupe::Optimizer::sgd(1));
  while (trainer.steps() < 300) {
    troupe::Graph graph(trainer);
    std::vector<troupe::Expr> losses;
    for (const std::vector<double>& town : towns) {
      losses.push_back(distance({graph.parameter(depot), graph.input(town)}));
    }
    if (trainer.steps() == 0) std::cout << graph.print();
    trainer.step(losses);
  }
  std::cout << "the depot is at " << depot.values()[0] << ' ' << depot.values()[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
