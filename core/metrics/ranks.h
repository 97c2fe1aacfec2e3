#pragma once

#include "core/metrics/samples.h"

namespace troupe {

/// The samples with one of their two numbers replaced by its rank, from 1. Equal numbers share the
/// mean of their ranks. If one is NaN, all ranks are.
Samples ranked_by(double Sample::* number, Samples samples);

/// The chance that a sample whose truth is 1 is predicted above one whose truth is 0, with a tie as
/// half. NaN unless there are both.
double area_under_curve(Samples samples);

/// The mean of that over the groups that have both, each weighted by its number of samples. NaN if
/// there is none.
double group_area_under_curve(const Samples& samples);

}  // namespace troupe
