// Writes each point at which Stan takes a gradient, as raw doubles. print() keeps only six digits.
#include <stan/model/model_header.hpp>

#include <fstream>

namespace model_model_namespace {

template <typename Vector>
double record(const Vector& q, std::ostream*) {
  if (stan::is_var<stan::scalar_type_t<Vector>>::value) {
    static std::ofstream file("points.bin", std::ios::binary);
    const Eigen::VectorXd point = stan::math::value_of(q);
    file.write(reinterpret_cast<const char*>(point.data()), point.size() * sizeof(double));
  }
  return 0;
}

}  // namespace model_model_namespace
