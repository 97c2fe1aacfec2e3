#pragma once

#include <string>
#include <vector>

#include "core/base/file.h"

namespace troupe::data {

/// The file that a config means by this text. `~/` is the home folder, and since a config's accents
/// are composed, a name also matches a file whose accents are not.
Path path_meant(const std::string& text);

/// Throws InputError unless the path is a readable file that can be read again, as a pipe cannot.
void check_rereadable(const Path& path);

/// The files that paths and globs name, each glob's in order of name. A folder that has part
/// files, as Spark writes them, gives those. Throws InputError for a glob that matches nothing.
std::vector<Path> expand_globs(const std::vector<std::string>& patterns);

/// In lower case, and without that of gzip or zstd: ".csv" of "Train.CSV.gz".
std::string extension_of(const Path& file);

}  // namespace troupe::data
